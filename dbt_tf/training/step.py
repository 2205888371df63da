"""One training step on all replicas, in one pass or with gradients accumulated over several."""

from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import tensorflow as tf

from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.steps import Logs
from dbt_tf.modeling.tf_steps import logs_of
from dbt_tf.training.gradients import Gradient, add_gradients, place_on_device
from dbt_tf.utils.keras_internals import NestedTensors

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def step_function(
    model: DBTModel, strategy: tf.distribute.Strategy, passes: int
) -> Callable[[Iterator[NestedTensors]], Logs]:
    """Return a function that takes one step on an iterator's next `passes` batches, and gives the logs."""

    def on_all_replicas(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        return tf.function(lambda *args: strategy.run(function, args), autograph=False)

    if passes == 1:
        train_step = on_all_replicas(model.train_step)
        return lambda batches: train_step(next(batches))

    @on_all_replicas
    def gradients(batch: NestedTensors) -> list[Gradient]:
        return model._gradients(batch, share=1 / passes)  # noqa: SLF001  (ours, but not for users)

    @on_all_replicas
    def add(total: list[Gradient], more: list[Gradient]) -> list[Gradient]:
        return list(map(add_gradients, total, more))

    @on_all_replicas
    def apply(total: list[Gradient]) -> Logs:
        model.optimizer.apply(list(map(place_on_device, total)), model.trainable_weights)
        return logs_of(model)

    def step(batches: Iterator[NestedTensors]) -> Logs:
        # A call for each pass: within one graph, they could run side by side and save no memory.
        total = gradients(next(batches))
        for _ in range(passes - 1):
            total = add(total, gradients(next(batches)))
        return apply(total)

    return step
