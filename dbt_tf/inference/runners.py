"""Runs a model over a collection of images or sounds."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.data.pipeline.spectrograms import Spectrogram, whole_sounds
from dbt_tf.data.pipeline.streams import batches_in_order
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.utils.progress import with_progress

MOST_ROWS = 128


def runners(recipe: Recipe) -> Callable[[Any], Any]:
    """Gives for a model the function that feeds it as a run of `recipe` does. Each is traced once."""
    if isinstance(recipe, ImageRecipe):
        return functools.cache(
            lambda model: ImageRunner(model, recipe.image_size, recipe.batch_size, recipe.crop)
        )
    if isinstance(recipe, SpeakerRecipe):
        return functools.cache(lambda model: SoundRunner(model, Spectrogram.of(recipe)))
    return lambda model: lambda rows: np.asarray(model(rows))


class ImageRunner:
    """A traced model. It runs on the first replica, whose batch statistics are the ones that ship."""

    def __init__(
        self, model: Callable[[Any], Any], size: int, rows: int = MOST_ROWS, crop: bool = False
    ) -> None:
        self._function = tf.function(model, autograph=False, reduce_retracing=True)
        self.size, self._rows, self._crop = size, min(rows, MOST_ROWS), crop

    def __call__(self, images: Images, add_mirror: bool = False) -> np.ndarray:
        return np.concatenate(list(self.batches(images, add_mirror)))

    def batches(self, images: Images, add_mirror: bool = False) -> Iterator[np.ndarray]:
        batches = batches_in_order(images, rows=self._rows, size=self.size, crop=self._crop)
        with reader_errors():
            for batch in with_progress(batches, len(batches), f"  scoring {len(images):,} images", 30):
                outputs = self._function(batch)
                yield (outputs + self._function(batch[:, :, ::-1]) if add_mirror else outputs).numpy()


class SoundRunner:
    """A traced model that takes each sound whole."""

    def __init__(self, model: Callable[[Any], Any], spectrogram: Spectrogram) -> None:
        signature = [tf.TensorSpec((1, spectrogram.bins, None, 1))]
        self._function = tf.function(lambda row: model(row), signature, autograph=False)
        self._spectrogram = spectrogram

    def __call__(self, sounds: Sounds) -> np.ndarray:
        rows = whole_sounds(sounds, self._spectrogram)
        with reader_errors():
            rows = with_progress(rows, len(sounds), f"  scoring {len(sounds):,} sounds", 30)
            return np.concatenate([self._function(row).numpy() for row in rows])
