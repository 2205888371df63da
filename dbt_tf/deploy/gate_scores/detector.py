"""The logit of DBT's own head, the ABC."""

from typing import Any


def score(seen: dict[str, Any]) -> Any:
    return seen["detection"]
