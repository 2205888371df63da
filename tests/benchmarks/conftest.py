import pytest
from huggingface_hub import hf_hub_download


def require_hub(model):
    try:
        hf_hub_download(model, "config.json")
    except OSError as error:
        pytest.skip(f"the hub is out of reach: {error}")


@pytest.fixture(scope="session")
def dinov2():
    require_hub("facebook/dinov2-small")


@pytest.fixture(scope="session")
def whisper():
    require_hub("openai/whisper-tiny")
