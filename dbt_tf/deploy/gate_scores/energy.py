"""The negative free energy of the logits (Liu et al. 2020)."""

from keras import ops

from dbt_tf.utils.keras_internals import Tensor


def score(seen: dict[str, Tensor]) -> Tensor:
    """Return the log-sum-exp of each row's logits."""
    best = ops.max(seen["logits"], axis=1, keepdims=True)
    return best[:, 0] + ops.log(ops.sum(ops.exp(seen["logits"] - best), axis=1))
