"""The log of the maximum softmax (Hendrycks and Gimpel 2017). For faces, it is over the training people."""

from keras import ops

from dbt_tf.utils.keras_internals import Tensor


def score(seen: dict[str, Tensor]) -> Tensor:
    gaps = seen["logits"] - ops.max(seen["logits"], axis=1, keepdims=True)
    is_best = ops.cast(gaps >= 0, "float32")
    # The maximum softmax is 1 / (1 + rest), where `rest` sums exp(gap) over all classes but one of the best.
    rest = ops.sum(ops.exp(gaps) - is_best, axis=1) + (ops.sum(is_best, axis=1) - 1)
    # This is log1p, which the exports lack. With log(1 + rest), all confident answers would tie at 0.
    return -ops.where(rest < 1e-3, rest * (1 - rest / 2), ops.log(1 + rest))
