"""The baseline and DBT as functional models, which `fit` trains on any backend."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from dbt_tf.heads import default_head
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.keras_internals import slot_index

CUT = "stage1_block1_relu2"  # `split=3` in a CIFAR ResNet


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


def joint_model(backbone: keras.Model, recipe: ClassificationRecipe) -> keras.Model:
    """Compiled, for batches that hold the labelled rows and then any noise."""
    model, losses = backbone, [keras.losses.SparseCategoricalCrossentropy(from_logits=True)]
    if recipe.detects:
        features = backbone.get_layer(CUT).output
        head = default_head(features.shape, width=recipe.head_width, outputs=1, batch_norm=True)
        classes = keras.Model(features, backbone.output)(features[: recipe.batch_size, ...])
        model = keras.Model(backbone.input, [classes, head(features)])
        losses.append(keras.losses.BinaryCrossentropy(from_logits=True))
    model.compile(Momentum(recipe), losses, auto_scale_loss=False)
    return model


def batches(
    images: np.ndarray, labels: np.ndarray, noise: np.ndarray, recipe: ClassificationRecipe
) -> Iterator[tuple[np.ndarray, Any]]:
    """Without end, and centred on the mean image. With one seed, both methods get the same labelled rows."""
    mean, size = images.mean(axis=0, dtype=np.float32), recipe.batch_size
    fill, extra = mean.mean(axis=(0, 1)), round(size * recipe.noise_ratio)
    noises = _moved(noise, extra, recipe.shift, fill, np.random.default_rng([recipe.seed, 1]))
    is_real = (np.arange(size + extra) < size).astype(np.float32)[:, None]
    for pixels, rows in _moved(images, size, recipe.shift, fill, np.random.default_rng([recipe.seed, 0])):
        if recipe.detects:
            yield np.concatenate([pixels, next(noises)[0]]) - mean, (labels[rows], is_real)
        else:
            yield pixels - mean, labels[rows]


def _moved(
    images: np.ndarray, size: int, shift: int, fill: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of flipped and shifted images with their numbers, from one shuffled epoch after another."""
    count, side = images.shape[:2]
    padded = np.full((count, side + 2 * shift, side + 2 * shift, 3), fill, np.float32)
    padded[:, shift : shift + side, shift : shift + side] = images
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side, 3), axis=(1, 2, 3))
    waiting = np.empty(0, np.int32)
    while True:
        while len(waiting) < size:
            waiting = np.append(waiting, rng.permutation(count).astype(np.int32))
        rows, waiting = waiting[:size], waiting[size:]
        pixels = windows[rows, *rng.integers(2 * shift + 1, size=(2, size)), 0]
        flipped = rng.random(size) < 0.5
        pixels[flipped] = pixels[flipped, :, ::-1]
        yield pixels, rows
