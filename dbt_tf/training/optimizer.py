"""The paper's optimisers and their learning-rate schedule."""

from __future__ import annotations

from typing import Any

import keras
from keras import ops

from dbt_tf.training.recipe import Recipe


def build_optimizer(recipe: Recipe) -> Momentum | Adam:
    if recipe.optimizer == "adam":
        return Adam(StepDecay(recipe), recipe.momentum, recipe.weight_decay)
    return Momentum(StepDecay(recipe), recipe.momentum, recipe.weight_decay, recipe.optimizer == "nesterov")


class Momentum(keras.optimizers.Optimizer):
    """TensorFlow 1's `MomentumOptimizer` with an L2 penalty: v = momentum * v + g + l2 * w; w -= rate * v.

    Keras's SGD differs twice. Its `weight_decay` bypasses the momentum, which makes it ten times weaker at
    0.9, and it folds the rate into the velocity, so a drop in the rate takes effect only gradually.
    """

    def __init__(self, learning_rate: Any, momentum: float, l2: float, nesterov: bool = False) -> None:
        super().__init__(learning_rate=learning_rate, name="momentum")
        self.momentum, self.l2, self.nesterov = momentum, l2, nesterov

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def slots(self) -> dict[str, list[keras.Variable]]:
        """The state that is kept for each weight."""
        return {"velocity": self.velocities}

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        velocity = self.velocities[self._get_variable_index(variable)]
        gradient = ops.convert_to_tensor(gradient, sparse=False)
        rate, penalty = ops.cast(learning_rate, variable.dtype), self.l2 * variable
        # No sum of three: TensorFlow would add its terms in an order that depends on thread timing.
        self.assign(velocity, self.momentum * velocity + penalty)
        self.assign_add(velocity, gradient)
        if self.nesterov:
            self.assign_sub(variable, rate * (gradient + penalty))
            rate *= self.momentum
        self.assign_sub(variable, rate * velocity)


class Adam(keras.optimizers.Adam):
    """Adam with an L2 penalty in the gradient. Keras's `weight_decay` is the decoupled kind."""

    def __init__(self, learning_rate: Any, momentum: float, l2: float) -> None:
        super().__init__(learning_rate, beta_1=momentum, epsilon=1e-8)
        self.l2 = l2

    def slots(self) -> dict[str, list[keras.Variable]]:
        return {"mean": self._momentums, "square": self._velocities}

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        gradient = ops.convert_to_tensor(gradient, sparse=False) + self.l2 * variable
        super().update_step(gradient, variable, learning_rate)


class StepDecay(keras.optimizers.schedules.LearningRateSchedule):
    """Warms up, then falls to a tenth after each number of steps in `decay_at`."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __call__(self, steps_done: Any) -> Any:
        recipe = self.recipe
        drops = sum(ops.cast(steps_done >= step, "float32") for step in recipe.decay_at)
        if recipe.warmup == "tenth":
            warmth = ops.where(steps_done < recipe.warmup_steps, 0.1, 1.0)
        else:
            warmth = ops.minimum(ops.cast(steps_done + 1, "float32") / max(recipe.warmup_steps, 1), 1.0)
        return recipe.learning_rate * warmth * 0.1**drops
