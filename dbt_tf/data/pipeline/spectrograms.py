"""`tf.data` pipelines from sounds to spectrograms. Speech and noise go the same way."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from dbt_tf.data.formats.audio import MAX_SCORED_SECONDS, RATE, Sounds
from dbt_tf.data.pipeline.parallel import parallel_map
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.recipes.recipe import SpeakerRecipe

WINDOW, HOP = 400, 160  # 25 ms and 10 ms
POINTS = 512
LEAST_FRAMES = 65  # what VGG-M's pools need
SECONDS_FOR_MOMENTS = 60
LEAST_DEVIATION = 1e-3  # digital silence has none
HAMMING = np.hamming(WINDOW).astype(np.float32)


@dataclass(frozen=True)
class Spectrogram:
    """The fields are the recipe's settings of the same names.

    A crop is standardised by the moments of its whole utterance. By its own, it would look unlike the whole
    utterances of the test.
    """

    spectrum: str = "two_sided"
    magnitude: str = "linear"
    standardize: str = "bins"

    @classmethod
    def of(cls, recipe: SpeakerRecipe) -> Spectrogram:
        return cls(recipe.spectrum, recipe.magnitude, recipe.standardize)

    @property
    def bins(self) -> int:
        return POINTS if self.spectrum == "two_sided" else POINTS // 2 + 1

    def moments(self, sounds: Sounds, index: int) -> np.ndarray:
        """The mean and the deviation, over the first minute at most."""
        samples = sounds.read(index, count=SECONDS_FOR_MOMENTS * RATE)
        values = self._magnitudes(np.resize(samples, max(len(samples), WINDOW)))
        axis = 0 if self.standardize == "bins" else None
        return np.array([values.mean(axis), values.std(axis) + LEAST_DEVIATION], np.float32)

    def __call__(self, samples: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """An array of (bins, frames, 1)."""
        values = (self._magnitudes(samples) - moments[0]) / moments[1]
        if self.spectrum == "two_sided":
            values = np.concatenate([values, values[:, -2:0:-1]], axis=1)
        return values.T[..., None]

    def _magnitudes(self, samples: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(samples.astype(np.float32), WINDOW)[::HOP]
        values = np.abs(rfft(frames * HAMMING, POINTS))
        return np.log1p(values) if self.magnitude == "log" else values


def samples_for(frames: int) -> int:
    return WINDOW + (frames - 1) * HOP


def training_batches(
    sounds: Sounds, labels: np.ndarray | None, stream: Stream, frames: int, spectrogram: Spectrogram
) -> tf.data.Dataset:
    """Random crops, with labels unless this is noise. Short sounds repeat."""
    length, own = samples_for(frames), stream.shard.of(stream.rows)
    moments = functools.cache(functools.partial(spectrogram.moments, sounds))

    def crop(index: int, start: int) -> np.ndarray:
        return spectrogram(np.resize(sounds.read(index, start, length), length), moments(index))

    def read(step: int, chosen: np.ndarray) -> np.ndarray:
        room = np.maximum(sounds.lengths[chosen] - length, 0)
        starts = np.random.default_rng([stream.seed, int(labels is None), step, 1]).integers(room + 1)
        return np.array(list(map(crop, chosen[own].tolist(), starts[own].tolist())))

    def load(step: Any, chosen: Any) -> Any:
        crops = call_reader(read, [step, chosen], tf.float32)
        return tf.ensure_shape(crops, [stream.own_rows, spectrogram.bins, frames, 1])

    return stream.batches(len(sounds), labels, load)


def whole_sounds(sounds: Sounds, spectrogram: Spectrogram) -> tf.data.Dataset:
    """Every sound once, as a batch of one row, up to `MAX_SCORED_SECONDS`."""

    def read(index: int) -> np.ndarray:
        samples = sounds.read(int(index), count=MAX_SCORED_SECONDS * RATE)
        samples = np.resize(samples, max(len(samples), samples_for(LEAST_FRAMES)))
        return np.array([spectrogram(samples, spectrogram.moments(sounds, int(index)))])

    def batch(index: Any) -> Any:
        row = call_reader(read, [index], tf.float32)
        return tf.ensure_shape(row, [1, spectrogram.bins, None, 1])

    return parallel_map(tf.data.Dataset.range(len(sounds)), batch)
