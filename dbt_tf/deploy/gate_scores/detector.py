"""The logit of DBT's own head, the ABC."""

from dbt_tf.utils.keras_internals import Tensor


def score(seen: dict[str, Tensor]) -> Tensor:
    return seen["detection"]
