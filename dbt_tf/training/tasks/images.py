"""Classification of images: their batches, and the pixel scaling that is saved with the network."""

import functools
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.examples import Examples, Rows
from dbt_tf.data.formats.images import Images
from dbt_tf.data.noise.likeness import resampled_like, sharpness_tests
from dbt_tf.data.noise.sets import Noise, open_noise
from dbt_tf.data.pipeline.augment import Augmentation, centre_crop
from dbt_tf.data.pipeline.streams import Stream, training_batches
from dbt_tf.modeling.graph import flatten
from dbt_tf.recipes.recipe import PIXEL_SCALING, ImageRecipe
from dbt_tf.training.tasks.task import Architecture, Task

_PIXELS_FOR_STATISTICS = 10_000_000


class ImageTask(Task[Images]):
    """Classifies images. The networks take RGB pixels from 0 to 255."""

    recipe: ImageRecipe

    @staticmethod
    def read_noise(recipe: ImageRecipe, data: Examples, folders: Sequence[Path]) -> Noise[Images]:
        return open_noise(*folders, files=data.noise_files)

    def network(self, classes: int) -> Architecture:
        return Architecture(self._with_scaling(backbones.build(self.recipe.backbone, self._shape, classes)))

    def shortcut_tests(self, real: Rows) -> dict[str, Rows]:
        if self.noise is None or self.noise.made:
            return {}
        assert isinstance(real, Images)
        size = self.recipe.image_size
        return {
            "blurred_real": resampled_like(self.noise, real, size),
            **sharpness_tests(real, self.noise, size),
        }

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.recipe.image_size, self.recipe.image_size, 3

    def _with_scaling(self, network: keras.Model) -> keras.Model:
        """Put the pixel scaling in front, so that it is saved inside `inference.keras`."""
        image = keras.Input(self._shape, name="image")
        scaling, taken = self._scaling(), {call.operation.name for call in flatten(network).calls}
        while scaling.name in taken:  # as in an earlier run's model. A detector lays both out side by side
            scaling.name += "_again"
        return keras.Model(image, network(scaling(image)), name="inference")

    def _scaling(self) -> keras.Layer:
        if self.recipe.centre in PIXEL_SCALING:
            return keras.layers.Rescaling(*PIXEL_SCALING[self.recipe.centre], name="pixel_scaling")
        mean, variance = self._statistics
        if self.recipe.centre == "channels":
            axis, mean = (3,), mean.mean(axis=(0, 1))
        else:
            axis, variance = (1, 2, 3), np.ones_like(mean)  # type: ignore[assignment]
        return keras.layers.Normalization(axis, mean.tolist(), variance.tolist(), name="pixel_scaling")

    @functools.cached_property
    def _statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's mean and each channel's variance, over a fixed sample of the training images."""
        size, images = self.recipe.image_size, self.data.train.rows
        chosen = np.random.default_rng(0).permutation(len(images))[: _PIXELS_FOR_STATISTICS // size**2]
        pixels = images.load(chosen, size, centre_crop if self.recipe.crop else None)
        return pixels.mean(axis=0), np.array([max(pixels[..., c].var(), 1.0) for c in range(3)])

    def batches(self, pool: Images, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        recipe = self.recipe
        fill = tuple(self._statistics[0].mean(axis=(0, 1))) if recipe.shift_fill == "mean" else None
        changes = Augmentation(recipe.flip, recipe.shift, recipe.jitter, recipe.blur, recipe.lighting, fill)
        return training_batches(pool, labels, stream, recipe.image_size, changes, recipe.crop)
