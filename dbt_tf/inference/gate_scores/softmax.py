"""The log of the maximum softmax (Hendrycks and Gimpel 2017). For faces, it is over the training people."""

from typing import Any

from keras import ops


def score(seen: dict[str, Any]) -> Any:
    logits = seen["logits"]
    best = ops.argmax(logits, axis=1)[:, None]
    others = ops.not_equal(best, ops.arange(logits.shape[1], dtype="int32"))
    rest = ops.sum(
        ops.exp(logits - ops.max(logits, axis=1, keepdims=True)) * ops.cast(others, "float32"), axis=1
    )
    # This is log1p, which the exports lack. With log(1 + rest), all confident answers would tie at 0.
    return -ops.where(rest < 1e-3, rest * (1 - rest / 2), ops.log(1 + rest))
