import pytest
from local_hub import require_hub


@pytest.fixture(scope="session")
def dinov2():
    require_hub("facebook/dinov2-small")


@pytest.fixture(scope="session")
def whisper():
    require_hub("openai/whisper-tiny")
