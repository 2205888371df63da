"""Keeps a step exact when replicas hold unequal numbers of rows, or none."""

from collections.abc import Callable
from typing import Any, TypeVar

import keras
import tensorflow as tf

from dbt_tf.modeling.batch import count_rows, first_rows, join_rows
from dbt_tf.utils.keras_internals import batch_norms

T = TypeVar("T")


def replica_count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def once_for_all(function: Callable[[], T]) -> T:
    """Calls `function` outside the replicas, where metric variables read as their totals."""
    if replica_count() == 1:
        return function()
    return tf.distribute.get_replica_context().merge_call(lambda _: function())


def sum_over_replicas(amount: Any) -> Any:
    amount = tf.cast(amount, tf.float32)
    if replica_count() == 1:
        return amount
    # A bare `all_reduce` here can collide with the optimiser's collective.
    return tf.distribute.get_replica_context().merge_call(
        lambda strategy, amounts: strategy.reduce("SUM", amounts, axis=None), args=(amount,)
    )


def share_of_total(amount: Any) -> Any:
    """This replica's `amount` divided by the sum over all replicas; 0 if that is 0."""
    return tf.math.divide_no_nan(tf.cast(amount, tf.float32), sum_over_replicas(amount))


def call_even_if_empty(part: keras.Layer, inputs: list[Any], training: bool) -> Any:
    """Calls `part` on a batch that may turn out to have no rows.

    An empty batch turns batch-norm statistics and gradients to NaN, and `tf.cond` cannot wrap code that
    synchronises replicas. So an empty batch gets one stand-in row, whose every effect is then undone.
    """
    rows = count_rows(inputs)
    if isinstance(rows, int) and rows > 0:
        return part(inputs, training=training)
    padded = [join_rows(x, _stand_ins(x, tf.maximum(1 - rows, 0))) for x in inputs]
    updated = [layer for layer in batch_norms(part) if training and layer.trainable]
    statistics = [
        (weight, tf.identity(weight)) for layer in updated for weight in layer.non_trainable_weights
    ]
    outputs = part(padded, training=training)
    for weight, before in statistics:
        weight.assign(tf.where(rows > 0, weight, before))
    return first_rows(outputs, rows)


def _stand_ins(like: Any, count: Any) -> Any:
    # Ones, because a row of zeros has no norm to divide by and is all padding to a mask.
    value = "" if like.dtype == tf.string else tf.ones([], like.dtype)
    return tf.fill([count, *tf.unstack(tf.shape(like))[1:]], value)
