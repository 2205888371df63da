"""What the run loop needs from an experiment."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.augment import Augmentation
from dbt_tf.data.images import Images, Labelled
from dbt_tf.data.noise import open_noise
from dbt_tf.data.streams import batches_in_order, training_batches
from dbt_tf.progress import Pace, say
from dbt_tf.reporting.statistics import Score
from dbt_tf.training.recipe import Recipe

_SAMPLES = 16
_MOST_ROWS = 128


class Network(NamedTuple):
    backbone: keras.Model
    classifier: keras.Layer | None = None


class Task(ABC):
    """Labelled images and noise. Making one opens and checks them.

    Args:
        validation: In-domain images that are not trained on, if the recipe sets any aside.
        noise: The folder of `--noise`, which the baseline does not read.
    """

    def __init__(
        self, recipe: Recipe, train: Labelled, validation: Images | None, noise: Path | None
    ) -> None:
        self.recipe = recipe
        self.train = train
        self.validation_images = validation
        self.classes = train.classes
        self.noise = open_noise(noise) if recipe.uses_noise and noise is not None else None
        self._compiled = functools.cache(
            lambda model: tf.function(model, autograph=False, reduce_retracing=True)
        )

    @abstractmethod
    def network(self, classes: int) -> Network:
        """A new, built network for RGB pixels from 0 to 255."""

    @abstractmethod
    def classification_loss(self) -> keras.Loss:
        """L_MC."""

    def detection_loss(self) -> str | keras.Loss:
        """L_ABC."""
        return "binary_crossentropy"

    @abstractmethod
    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        """Scores under flat names, such as `lfw/accuracy`."""

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """By the name of the flag that gave the data."""
        noise = {"noise": self.noise.train.fingerprint()} if self.noise else {}
        return {"data": self.train.fingerprint(), **noise}

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self.train.images),
            "classes": self.classes,
            "validation_examples": len(self.validation_images or ()),
            "noise_examples": len(self.noise.train) if self.noise else 0,
        }

    def labelled_batches(self, steps: range) -> tf.data.Dataset:
        return self._batches(self.train.images, self.train.labels, steps, self.recipe.batch_size)

    def noise_batches(self, steps: range, rows: int) -> tf.data.Dataset:
        if self.noise is None:
            raise ValueError(f"The method {self.recipe.method} needs noise.")
        return self._batches(self.noise.train, None, steps, rows)

    def samples(self) -> dict[str, np.ndarray]:
        """Some rows as the network sees them in training."""
        batches = {"Labelled": self._batches(self.train.images, self.train.labels, range(1), _SAMPLES)}
        if self.noise:
            batches["Noise"] = self.noise_batches(range(1), _SAMPLES)
        first = {name: tf.nest.flatten(next(iter(dataset)))[0] for name, dataset in batches.items()}
        return {name: pixels.numpy().astype(np.uint8) for name, pixels in first.items()}

    def apply(self, model: keras.Model, images: Images, add_mirror: bool = False) -> np.ndarray:
        """`model`'s outputs on the first replica, whose batch statistics are the ones that ship."""
        function, outputs, pace = self._compiled(model), [], Pace(0)
        rows = min(self.recipe.batch_size, _MOST_ROWS)
        for batch in batches_in_order(images, rows=rows, size=self.recipe.image_size):
            output = function(batch) + function(batch[:, :, ::-1]) if add_mirror else function(batch)
            outputs.append(output.numpy())
            if (done := rows * len(outputs)) < len(images) and pace.line_due(seconds=30):
                say(f"  scoring {done:,}/{len(images):,} images  {pace.time_left(done, len(images))} left")
        return np.concatenate(outputs)

    def _backbone(self, **options: Any) -> keras.Model:
        """The recipe's backbone with its pixel scaling, which so ships inside `inference.keras`."""
        shape = (self.recipe.image_size, self.recipe.image_size, 3)
        network = backbones.build(self.recipe.backbone, shape, **options)
        image = keras.Input(shape, name="image")
        scaled = keras.layers.Rescaling(1 / 127.5, offset=-1, name="pixel_scaling")(image)
        return keras.Model(image, network(scaled), name="inference")

    def _batches(self, images: Images, labels: np.ndarray | None, steps: range, rows: int) -> tf.data.Dataset:
        recipe = self.recipe
        augmentation = Augmentation(recipe.flip, recipe.shift, recipe.jitter, recipe.blur)
        return training_batches(
            images,
            labels,
            steps=steps,
            rows=rows,
            size=recipe.image_size,
            augmentation=augmentation,
            seed=recipe.seed,
        )
