"""Runs a model over a collection of images or sounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.audio import Sounds
from dbt_tf.data.images import Images
from dbt_tf.data.spectrograms import Spectrogram, whole_sounds
from dbt_tf.data.streams import batches_in_order, reader_errors
from dbt_tf.progress import Pace, say
from dbt_tf.training.recipe import ImageRecipe, Recipe, SpeakerRecipe

MOST_ROWS = 128

Runner = Callable[[Any], np.ndarray]


def runner(recipe: Recipe, model: Any) -> Any:
    """A `Runner` that feeds `model` as a run of `recipe` does when it scores."""
    if isinstance(recipe, ImageRecipe):
        return Inference(model, recipe.image_size, recipe.batch_size, recipe.crop)
    if isinstance(recipe, SpeakerRecipe):
        return SoundInference(model, Spectrogram.of(recipe))
    return lambda rows: np.asarray(model(rows))


class Inference:
    """A traced model. It runs on the first replica, whose batch statistics are the ones that ship."""

    def __init__(
        self, model: Callable[[Any], Any], size: int, rows: int = MOST_ROWS, crop: bool = False
    ) -> None:
        self._function = tf.function(model, autograph=False, reduce_retracing=True)
        self.size, self._rows, self._crop = size, min(rows, MOST_ROWS), crop

    def __call__(self, images: Images, add_mirror: bool = False) -> np.ndarray:
        return np.concatenate(list(self.batches(images, add_mirror)))

    def batches(self, images: Images, add_mirror: bool = False) -> Iterator[np.ndarray]:
        done, pace = 0, Pace(0)
        with reader_errors():
            for batch in batches_in_order(images, rows=self._rows, size=self.size, crop=self._crop):
                outputs = self._function(batch)
                yield (outputs + self._function(batch[:, :, ::-1]) if add_mirror else outputs).numpy()
                if (done := done + len(batch)) < len(images) and pace.line_due(seconds=30):
                    left = pace.time_left(done, len(images))
                    say(f"  scoring {done:,}/{len(images):,} images  {left} left")


class SoundInference:
    """A traced model that takes each sound whole."""

    def __init__(self, model: Callable[[Any], Any], spectrogram: Spectrogram) -> None:
        signature = [tf.TensorSpec((1, spectrogram.bins, None, 1))]
        self._function = tf.function(lambda row: model(row), signature, autograph=False)
        self._spectrogram = spectrogram

    def __call__(self, sounds: Sounds) -> np.ndarray:
        outputs, pace = [], Pace(0)
        with reader_errors():
            for row in whole_sounds(sounds, self._spectrogram):
                outputs.append(self._function(row).numpy())
                if pace.line_due(seconds=30):
                    left = pace.time_left(len(outputs), len(sounds))
                    say(f"  scoring {len(outputs):,}/{len(sounds):,} sounds  {left} left")
        return np.concatenate(outputs)
