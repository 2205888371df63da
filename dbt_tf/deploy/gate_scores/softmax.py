"""The log of the maximum softmax (Hendrycks and Gimpel 2017). For faces, it is over the training people."""

from typing import Any

from keras import ops


def score(seen: dict[str, Any]) -> Any:
    gaps = seen["logits"] - ops.max(seen["logits"], axis=1, keepdims=True)
    best = ops.cast(gaps >= 0, "float32")
    rest = ops.sum(ops.exp(gaps) - best, axis=1) + (ops.sum(best, axis=1) - 1)  # all but one of the best
    # This is log1p, which the exports lack. With log(1 + rest), all confident answers would tie at 0.
    return -ops.where(rest < 1e-3, rest * (1 - rest / 2), ops.log(1 + rest))
