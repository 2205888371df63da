"""What the tasks on images share: batches, noise and pixel scaling."""

from __future__ import annotations

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.augment import Augmentation
from dbt_tf.data.framing import centre_crop
from dbt_tf.data.images import Images, Labelled
from dbt_tf.data.noise import Noise
from dbt_tf.data.shards import WHOLE, Shard
from dbt_tf.data.streams import training_batches
from dbt_tf.tasks.detector_check import image_probes
from dbt_tf.tasks.task import SAMPLES, Task
from dbt_tf.training.recipe import PIXEL_SCALING, ImageRecipe

_PIXELS_FOR_STATISTICS = 10_000_000


class ImageTask(Task):
    """Its networks take RGB pixels from 0 to 255.

    Args:
        validation: In-domain images that are not trained on, if the recipe sets any aside.
        noise: None for the baseline.
    """

    recipe: ImageRecipe

    def __init__(
        self, recipe: ImageRecipe, train: Labelled, validation: Images | None, noise: Noise | None
    ) -> None:
        self.recipe = recipe
        self.train = train
        self.validation_images = validation
        self.classes = train.classes
        self.noise = noise

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        noise = {"noise": self.noise.train.fingerprint()} if self.noise else {}
        return {"data": self.train.fingerprint(), **noise}

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self.train.images),
            "classes": self.classes,
            "validation_examples": len(self.validation_images or ()),
            "noise_examples": len(self.noise.train) if self.noise else 0,
        }

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        return self._batches(self.train.images, self.train.labels, steps, self.recipe.batch_size, shard)

    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        if self.noise is None:
            raise ValueError(f"The method {self.recipe.method} needs noise.")
        return self._batches(self.noise.train, None, steps, rows, shard)

    def probes(self) -> dict[str, Images]:
        return image_probes(self.validation_images or self.train.images, self.noise, self.recipe.image_size)

    def samples(self) -> dict[str, np.ndarray]:
        batches = {"Labelled": self._batches(self.train.images, self.train.labels, range(1), SAMPLES)}
        if self.noise:
            batches["Noise"] = self.noise_batches(range(1), SAMPLES)
        first = {name: tf.nest.flatten(next(iter(dataset)))[0] for name, dataset in batches.items()}
        return {name: pixels.numpy().astype(np.uint8) for name, pixels in first.items()}

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.recipe.image_size, self.recipe.image_size, 3

    def _backbone(self, **options: Any) -> keras.Model:
        return self._with_scaling(backbones.build(self.recipe.backbone, self._shape, **options))

    def _with_scaling(self, network: keras.Model) -> keras.Model:
        """Puts the pixel scaling in front, so that it ships inside `inference.keras`."""
        image = keras.Input(self._shape, name="image")
        return keras.Model(image, network(self._scaling()(image)), name="inference")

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
        size, images = self.recipe.image_size, self.train.images
        chosen = np.random.default_rng(0).permutation(len(images))[: _PIXELS_FOR_STATISTICS // size**2]
        pixels = images.load(chosen, size, centre_crop if self.recipe.crop else None)
        return pixels.mean(axis=0), np.array([max(pixels[..., c].var(), 1.0) for c in range(3)])

    def _batches(
        self, images: Images, labels: np.ndarray | None, steps: range, rows: int, shard: Shard = WHOLE
    ) -> tf.data.Dataset:
        recipe = self.recipe
        fill = tuple(self._statistics[0].mean(axis=(0, 1))) if recipe.shift_fill == "mean" else None
        augmentation = Augmentation(
            recipe.flip, recipe.shift, recipe.jitter, recipe.blur, recipe.lighting, fill
        )
        return training_batches(
            images,
            labels,
            steps=steps,
            rows=rows,
            size=recipe.image_size,
            augmentation=augmentation,
            seed=recipe.seed,
            crop=recipe.crop,
            shard=shard,
        )
