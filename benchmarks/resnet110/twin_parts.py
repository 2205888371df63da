"""The twin's optimiser, its compiled `DBTModel`, and its augmented NumPy batches."""

import math
from collections.abc import Iterator

import keras
import numpy as np
from numpy.typing import NDArray

from dbt_tf import DBTModel
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.keras_internals import slot_index

Pixels = NDArray[np.float32]
Integers = NDArray[np.integer]


class Momentum(keras.optimizers.Optimizer):
    """SGD with momentum and L2 decay: v = momentum * v + g + l2 * w, then w -= rate * v.

    The rate is a tenth of the recipe's during the warm-up, then the recipe's, and then falls tenfold twice.
    """

    def __init__(self, recipe: ClassificationRecipe) -> None:
        last_steps = [step - 1 for step in (recipe.warmup_steps, *recipe.decay_at)]
        rates = [recipe.learning_rate * factor for factor in (0.1, 1, 0.1, 0.01)]
        super().__init__(keras.optimizers.schedules.PiecewiseConstantDecay(last_steps, rates))
        self.recipe = recipe

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(
        self, gradient: keras.KerasTensor, variable: keras.Variable, learning_rate: keras.KerasTensor
    ) -> None:
        velocity = self.velocities[slot_index(self, variable)]
        decay = self.recipe.weight_decay * variable
        self.assign(velocity, self.recipe.momentum * velocity + gradient + decay)
        self.assign_sub(variable, learning_rate * velocity)


def compile_model(backbone: keras.Model, recipe: ClassificationRecipe) -> DBTModel:
    """Return the recipe's `DBTModel`, with its optimiser built so that a checkpoint can be loaded."""
    if recipe.detects:
        model = DBTModel(backbone, recipe.split, noise_label=None, head_width=recipe.head_width)
    else:
        model = DBTModel(backbone, recipe.split, noise_label=None, detection_loss=None)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(Momentum(recipe), loss, auto_scale_loss=False)
    model.optimizer.build(model.trainable_weights)
    return model


def batches(
    images: NDArray[np.uint8],
    labels: Integers,
    noise: NDArray[np.uint8],
    recipe: ClassificationRecipe,
    steps: range,
) -> Iterator[tuple[Pixels | dict[str, Pixels], Integers]]:
    """Yield the augmented inputs and the labels of each step, with the mean image subtracted.

    With one seed, every method gets the same labelled rows.
    """
    mean_image = images.mean(axis=0, dtype=np.float32)
    mean_colour = mean_image.mean(axis=(0, 1))
    noise_size = round(recipe.batch_size * recipe.noise_ratio)
    labelled_batches = _augmented(
        images, recipe.batch_size, recipe.shift, mean_colour, [recipe.seed, 0], steps
    )
    noise_batches = _augmented(noise, noise_size, recipe.shift, mean_colour, [recipe.seed, 1], steps)
    for pixels, indices in labelled_batches:
        if recipe.uses_noise:
            noise_pixels, _ = next(noise_batches)
            yield {"labelled": pixels - mean_image, "noise": noise_pixels - mean_image}, labels[indices]
        else:
            yield pixels - mean_image, labels[indices]


def _augmented(
    images: NDArray[np.uint8], batch_size: int, shift: int, fill: Pixels, seed: list[int], steps: range
) -> Iterator[tuple[Pixels, Integers]]:
    """Yield a batch of randomly shifted and flipped images for each step, with their indices.

    A batch depends on the seed and the step alone, so a resumed run sees what an unbroken one would.
    """
    count, side = images.shape[:2]
    padded = np.full((count, side + 2 * shift, side + 2 * shift, 3), fill, np.float32)
    padded[:, shift : shift + side, shift : shift + side] = images
    crops = np.lib.stride_tricks.sliding_window_view(padded, (side, side, 3), axis=(1, 2, 3))

    epochs = math.ceil(steps.stop * batch_size / count)
    shuffles = [np.random.default_rng([*seed, 0, epoch]).permutation(count) for epoch in range(epochs)]
    order = np.concatenate(shuffles)
    for step in steps:
        indices = order[step * batch_size : (step + 1) * batch_size]
        rng = np.random.default_rng([*seed, 1, step])
        tops, lefts = rng.integers(2 * shift + 1, size=(2, batch_size))
        pixels = crops[indices, tops, lefts, 0]
        flipped = rng.random(batch_size) < 0.5
        pixels[flipped] = pixels[flipped, :, ::-1]
        yield pixels, indices
