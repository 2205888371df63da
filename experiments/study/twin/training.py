"""A compiled `DBTModel` and its NumPy batches."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from dbt_tf.modeling.batch import LABELLED, NOISE, noise_rows
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.keras_internals import slot_index


class Momentum(keras.optimizers.Optimizer):
    """v = momentum * v + g + l2 * w; w -= rate * v. The rate starts at a tenth, and falls twice."""

    def __init__(self, recipe: ClassificationRecipe) -> None:
        last_steps = [step - 1 for step in (recipe.warmup_steps, *recipe.decay_at)]
        rates = [recipe.learning_rate * factor for factor in (0.1, 1, 0.1, 0.01)]
        super().__init__(keras.optimizers.schedules.PiecewiseConstantDecay(last_steps, rates))
        self.recipe = recipe

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        velocity = self.velocities[slot_index(self, variable)]
        self.assign(
            velocity, self.recipe.momentum * velocity + gradient + self.recipe.weight_decay * variable
        )
        self.assign_sub(variable, learning_rate * velocity)


def compiled(backbone: keras.Model, recipe: ClassificationRecipe) -> DBTModel:
    head: Any = {"head_width": recipe.head_width} if recipe.detects else {"detection_loss": None}
    model = DBTModel(backbone, recipe.split, noise_label=None, **head)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(Momentum(recipe), loss, auto_scale_loss=False)
    model.optimizer.build(model.trainable_weights)
    return model


def batches(
    images: np.ndarray, labels: np.ndarray, noise: np.ndarray, recipe: ClassificationRecipe, steps: range
) -> Iterator[tuple[Any, np.ndarray]]:
    """Centred on the mean image. With one seed, every method gets the same labelled rows."""
    mean, size = images.mean(axis=0, dtype=np.float32), recipe.batch_size
    fill, extra = mean.mean(axis=(0, 1)), noise_rows(size, recipe.noise_ratio)
    noises = _moved(noise, extra, recipe.shift, fill, [recipe.seed, 1], steps)
    for pixels, rows in _moved(images, size, recipe.shift, fill, [recipe.seed, 0], steps):
        x = pixels - mean
        yield ({LABELLED: x, NOISE: next(noises)[0] - mean} if recipe.uses_noise else x), labels[rows]


def _moved(
    images: np.ndarray, size: int, shift: int, fill: np.ndarray, seed: list[int], steps: range
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of flipped and shifted images with their numbers, which depend on the seed and step alone."""
    count, side = images.shape[:2]
    padded = np.full((count, side + 2 * shift, side + 2 * shift, 3), fill, np.float32)
    padded[:, shift : shift + side, shift : shift + side] = images
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side, 3), axis=(1, 2, 3))
    epochs = range(-(-steps.stop * size // count))
    order = np.concatenate([np.random.default_rng([*seed, 0, n]).permutation(count) for n in epochs])
    for step in steps:
        rows, rng = order[step * size : (step + 1) * size], np.random.default_rng([*seed, 1, step])
        pixels = windows[rows, *rng.integers(2 * shift + 1, size=(2, size)), 0]
        flipped = rng.random(size) < 0.5
        pixels[flipped] = pixels[flipped, :, ::-1]
        yield pixels, rows
