"""`tf.data` pipelines from sounds to spectrograms or waveforms. Speech and noise go the same way."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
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
    longest_seconds: int = 300

    @property
    def bins(self) -> int:
        return POINTS if self.spectrum == "two_sided" else POINTS // 2 + 1

    def shape(self, frames: int | None = None) -> tuple[int | None, ...]:
        return self.bins, frames, 1

    def samples_for(self, frames: int) -> int:
        return WINDOW + (frames - 1) * HOP

    @property
    def least_samples(self) -> int:
        return self.samples_for(LEAST_FRAMES)

    def moments(self, sounds: Sounds, index: int) -> np.ndarray:
        """The mean and the deviation, over the first minute at most."""
        samples = sounds.read(index, count=SECONDS_FOR_MOMENTS * RATE)
        values = self._magnitudes(np.resize(samples, max(len(samples), WINDOW)))
        axis = 0 if self.standardize == "bins" else None
        return np.array([values.mean(axis), values.std(axis) + LEAST_DEVIATION], np.float32)

    def __call__(self, samples: np.ndarray, moments: np.ndarray, least: int) -> np.ndarray:
        """An array of (bins, frames, 1). Fewer samples than `least` repeat."""
        values = (self._magnitudes(np.resize(samples, max(len(samples), least))) - moments[0]) / moments[1]
        if self.spectrum == "two_sided":
            values = np.concatenate([values, values[:, -2:0:-1]], axis=1)
        return values.T[..., None]

    def _magnitudes(self, samples: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(samples.astype(np.float32), WINDOW)[::HOP]
        values = np.abs(rfft(frames * HAMMING, POINTS))
        return np.log1p(values) if self.magnitude == "log" else values


@dataclass(frozen=True)
class Waveform:
    """Samples from -1 to 1, for a network that has its own spectrogram. A short sound ends in silence."""

    least_samples: int
    longest_seconds: int

    def shape(self, frames: int | None = None) -> tuple[int | None, ...]:
        return (frames and self.samples_for(frames),)

    def samples_for(self, frames: int) -> int:
        return frames * HOP

    def moments(self, sounds: Sounds, index: int) -> Any:
        """It is not standardised."""

    def __call__(self, samples: np.ndarray, moments: Any, least: int) -> np.ndarray:
        return np.pad(samples.astype(np.float32) / FULL_SCALE, (0, max(least - len(samples), 0)))


FrontEnd = Spectrogram | Waveform


def front_end(recipe: SpeakerRecipe) -> FrontEnd:
    if recipe.spectrum == "waveform":
        return Waveform(recipe.frames * HOP, recipe.longest_seconds)
    return Spectrogram(recipe.spectrum, recipe.magnitude, recipe.standardize, recipe.longest_seconds)


def training_batches(
    sounds: Sounds, labels: np.ndarray | None, stream: Stream, frames: int, front: FrontEnd
) -> tf.data.Dataset:
    """Random crops, with labels unless this is noise."""
    length, own = front.samples_for(frames), stream.shard.of(stream.rows)
    moments = functools.cache(functools.partial(front.moments, sounds))

    def crop(index: int, start: int) -> np.ndarray:
        return front(sounds.read(index, start, length), moments(index), length)

    def read(step: int, chosen: np.ndarray) -> np.ndarray:
        room = np.maximum(sounds.lengths[chosen] - length, 0)
        starts = np.random.default_rng([stream.seed, int(labels is None), step, 1]).integers(room + 1)
        return np.array(list(map(crop, chosen[own].tolist(), starts[own].tolist())))

    def load(step: Any, chosen: Any) -> Any:
        crops = call_reader(read, [step, chosen], tf.float32)
        return tf.ensure_shape(crops, [stream.own_rows, *front.shape(frames)])

    return stream.batches(len(sounds), labels, load)


def whole_sounds(sounds: Sounds, front: FrontEnd) -> tf.data.Dataset:
    """Every sound once, as a batch of one row."""

    def read(index: int) -> np.ndarray:
        samples = sounds.read(int(index), count=front.longest_seconds * RATE)
        return np.array([front(samples, front.moments(sounds, int(index)), front.least_samples)])

    def batch(index: Any) -> Any:
        return tf.ensure_shape(call_reader(read, [index], tf.float32), [1, *front.shape()])

    return parallel_map(tf.data.Dataset.range(len(sounds)), batch)
