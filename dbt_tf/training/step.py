"""One training step on all replicas, in one pass or with gradients accumulated over several."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.tf.steps import logs_of
from dbt_tf.training.gradients import added, placed


def step_function(
    model: DBTModel, strategy: tf.distribute.Strategy, passes: int
) -> Callable[[Iterator[Any]], dict[str, Any]]:
    """The function takes `passes` batches from an iterator, and returns the logs."""

    def traced(function: Callable[..., Any]) -> Any:
        return tf.function(lambda *args: strategy.run(function, args), autograph=False)

    if passes == 1:
        train_step = traced(model.train_step)
        return lambda batches: train_step(next(batches))

    @traced
    def gradients(batch: Any) -> list[Any]:
        return model._gradients(batch, share=1 / passes)  # noqa: SLF001  (ours, but not for users)

    @traced
    def add(total: list[Any], more: list[Any]) -> list[Any]:
        return list(map(added, total, more))

    @traced
    def apply(total: list[Any]) -> dict[str, Any]:
        model.optimizer.apply(list(map(placed, total)), model.trainable_weights)
        return logs_of(model)

    def step(batches: Iterator[Any]) -> dict[str, Any]:
        # A call for each pass: within one graph, they could run side by side and save no memory.
        total = gradients(next(batches))
        for _ in range(passes - 1):
            total = add(total, gradients(next(batches)))
        return apply(total)

    return step
