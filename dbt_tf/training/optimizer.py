"""The paper's optimiser and its learning-rate schedule."""

from __future__ import annotations

from typing import Any

import keras
from keras import ops

from dbt_tf.training.recipe import Recipe


class Momentum(keras.optimizers.Optimizer):
    """TensorFlow 1's `MomentumOptimizer` with an L2 penalty: v = momentum * v + g + l2 * w; w -= rate * v.

    Keras's SGD differs twice. Its `weight_decay` bypasses the momentum, which makes it ten times weaker at
    0.9, and it folds the rate into the velocity, so a drop in the rate takes effect only gradually.
    """

    def __init__(self, learning_rate: Any, momentum: float, l2: float) -> None:
        super().__init__(learning_rate=learning_rate, name="momentum")
        self.momentum, self.l2 = momentum, l2

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        velocity = self.velocities[self._get_variable_index(variable)]
        # Not one sum of three: TensorFlow would add its terms in an order that depends on thread timing.
        self.assign(velocity, self.momentum * velocity + self.l2 * variable)
        self.assign_add(velocity, ops.convert_to_tensor(gradient, sparse=False))
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * velocity)


class StepDecay(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly through the warm-up, and falls to a tenth after each number of steps in `decay_at`."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __call__(self, steps_done: Any) -> Any:
        drops = sum(ops.cast(steps_done >= step, "float32") for step in self.recipe.decay_at)
        warmth = ops.minimum(ops.cast(steps_done + 1, "float32") / max(self.recipe.warmup_steps, 1), 1.0)
        return self.recipe.learning_rate * warmth * 0.1**drops
