"""What happens to gradients between their sum over the replicas and the update: unscaling and clipping.

Keras does both before that sum. Its clipping then depends on the number of GPUs, and its loss scaling can
miss an overflow on any replica but the first.
"""

from typing import Any

import keras
import tensorflow as tf

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.utils.keras_internals import SeesSummedGradients

_FIRST_SCALE = 2.0**15
_STEPS_TO_GROW = 2000


class ScalingOptimizer(SeesSummedGradients):
    """In float16, a step whose gradient overflows adds no gradient, and halves the loss's scale."""

    def __init__(self, recipe: Recipe, learning_rate: Any, **options: Any) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.recipe = recipe
        self.slots: dict[str, list[keras.Variable]] = {}  # the state that is kept for each weight, by name
        starts = {"loss_scale": _FIRST_SCALE, "calm_steps": 0.0, "overflows": 0.0}
        self.scaling = {
            name: self.add_variable((), keras.initializers.Constant(start), "float32", "only_first_replica")
            for name, start in starts.items()
            if recipe.precision == "mixed_float16"
        }

    def readings(self) -> dict[str, float]:
        """What is worth logging."""
        scaling = {name: float(x.numpy()) for name, x in self.scaling.items() if name != "calm_steps"}
        return {"learning_rate": float(self.learning_rate), **scaling}

    def scale_loss(self, loss: Any) -> Any:
        return loss * self.scaling["loss_scale"] if self.scaling else loss

    def after_sum(self, gradients: list[Any]) -> list[Any]:
        gradients = list(map(_without_repeats, gradients))
        if self.scaling:
            gradients = self._unscaled(gradients)
        if self.recipe.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.recipe.clip_norm)
        return gradients

    def _unscaled(self, gradients: list[Any]) -> list[Any]:
        scale, calm, overflows = (tf.identity(variable) for variable in self.scaling.values())
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        calm = tf.where(finite, calm + 1, 0.0)
        factor = tf.where(finite, tf.where(calm == _STEPS_TO_GROW, 2.0, 1.0), 0.5)
        self.scaling["loss_scale"].assign(tf.maximum(factor * scale, 1.0))
        self.scaling["calm_steps"].assign(calm % _STEPS_TO_GROW)
        self.scaling["overflows"].assign(overflows + tf.cast(~finite, tf.float32))
        return [_mapped(gradient, lambda x: tf.where(finite, x / scale, 0.0)) for gradient in gradients]


def added(first: Any, second: Any) -> Any:
    """The sum of two gradients of one weight."""
    if not isinstance(first, tf.IndexedSlices):
        return None if first is None else first + second
    values, indices = (
        tf.concat([first.values, second.values], 0),
        tf.concat([first.indices, second.indices], 0),
    )
    return _without_repeats(tf.IndexedSlices(values, indices, first.dense_shape))


def placed(gradient: Any) -> Any:
    """A traced function's argument has no device, which hosts need in order to sum it."""
    return None if gradient is None else _mapped(gradient, tf.identity)


def _without_repeats(gradient: Any) -> Any:
    """Replicas' gradients of sampled rows arrive side by side, not summed."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    indices, places = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(indices))
    return tf.IndexedSlices(values, indices, gradient.dense_shape)


def _mapped(gradient: Any, function: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return function(gradient)
