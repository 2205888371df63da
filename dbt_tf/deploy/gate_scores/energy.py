"""The negative free energy of the logits (Liu et al. 2020)."""

from typing import Any

from keras import ops


def score(seen: dict[str, Any]) -> Any:
    best = ops.max(seen["logits"], axis=1, keepdims=True)
    return best[:, 0] + ops.log(ops.sum(ops.exp(seen["logits"] - best), axis=1))
