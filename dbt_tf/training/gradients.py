"""What happens to gradients between their sum over the replicas and the update: unscaling and clipping.

Keras does both before that sum. Its clipping then depends on the number of GPUs, and its loss scaling can
miss an overflow on any replica but the first.
"""

from collections.abc import Callable
from typing import TypeAlias

import keras
import tensorflow as tf

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.utils.keras_internals import SeesSummedGradients

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices  # the latter for sampled rows of a weight

_FIRST_SCALE = 2.0**15
_STEPS_TO_GROW = 2000


class ScalingOptimizer(SeesSummedGradients):
    """An optimiser with gradient clipping and, in float16, dynamic loss scaling.

    A step whose gradient overflows adds no gradient, and halves the loss's scale. The scale doubles after
    `_STEPS_TO_GROW` steps in a row without an overflow, which `calm_steps` counts.
    """

    def __init__(
        self, recipe: Recipe, learning_rate: keras.optimizers.schedules.LearningRateSchedule, **options: float
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.recipe = recipe
        self.slots: dict[str, list[keras.Variable]] = {}  # the state that is kept for each weight, by name
        starts = {}
        if recipe.precision == "mixed_float16":
            starts = {"loss_scale": _FIRST_SCALE, "calm_steps": 0.0, "overflows": 0.0}
        self.scaling = {
            name: self.add_variable((), keras.initializers.Constant(start), "float32", "only_first_replica")
            for name, start in starts.items()
        }

    def readings(self) -> dict[str, float]:
        """Return the values to log: the learning rate and, in float16, the loss's scale and the overflows."""
        scaling = {name: float(x.numpy()) for name, x in self.scaling.items() if name != "calm_steps"}
        return {"learning_rate": float(self.learning_rate), **scaling}

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        return loss * self.scaling["loss_scale"] if self.scaling else loss

    def after_sum(self, gradients: list[Gradient]) -> list[Gradient]:
        gradients = list(map(_sum_repeated_rows, gradients))
        if self.scaling:
            gradients = self._unscale(gradients)
        if self.recipe.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.recipe.clip_norm)
        return gradients

    def _unscale(self, gradients: list[Gradient]) -> list[Gradient]:
        """Return the gradients divided by the loss's scale, or zeros if any overflowed. Update the scale."""
        scale = tf.identity(self.scaling["loss_scale"])
        calm_steps = tf.identity(self.scaling["calm_steps"])
        overflows = tf.identity(self.scaling["overflows"])
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        calm_steps = tf.where(finite, calm_steps + 1, 0.0)
        factor = tf.where(finite, tf.where(calm_steps == _STEPS_TO_GROW, 2.0, 1.0), 0.5)
        self.scaling["loss_scale"].assign(tf.maximum(factor * scale, 1.0))
        self.scaling["calm_steps"].assign(calm_steps % _STEPS_TO_GROW)
        self.scaling["overflows"].assign(overflows + tf.cast(~finite, tf.float32))
        return [_map_values(gradient, lambda x: tf.where(finite, x / scale, 0.0)) for gradient in gradients]


def add_gradients(first: Gradient | None, second: Gradient) -> Gradient | None:
    """Return the sum of two gradients of one weight, or None for a weight that has no gradient."""
    if first is None:
        return None
    if not isinstance(first, tf.IndexedSlices):
        return first + second
    values = tf.concat([first.values, second.values], 0)
    indices = tf.concat([first.indices, second.indices], 0)
    return _sum_repeated_rows(tf.IndexedSlices(values, indices, first.dense_shape))


def place_on_device(gradient: Gradient | None) -> Gradient | None:
    """Copy a gradient to this replica's device. A traced argument has none, and hosts need one to sum it."""
    return None if gradient is None else _map_values(gradient, tf.identity)


def _sum_repeated_rows(gradient: Gradient) -> Gradient:
    """Sum the slices that have the same index. The replicas' sparse gradients arrive merely concatenated."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    indices, segments = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, segments, tf.size(indices))
    return tf.IndexedSlices(values, indices, gradient.dense_shape)


def _map_values(gradient: Gradient, function: Callable[[tf.Tensor], tf.Tensor]) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return function(gradient)
