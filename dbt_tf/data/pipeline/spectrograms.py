"""Builds `tf.data` pipelines from sounds to spectrograms or waveforms, for speech and noise alike."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.streams import Stream, parallel_map
from dbt_tf.recipes.recipe import SpeakerRecipe

WINDOW, HOP = 400, 160  # 25 ms and 10 ms
POINTS = 512
_MIN_FRAMES = 65  # what VGG-M's pools need
SECONDS_FOR_MOMENTS = 60
LEAST_DEVIATION = 1e-3  # digital silence has none
HAMMING = np.hamming(WINDOW).astype(np.float32)


@dataclass(frozen=True)
class Spectrogram:
    """Turns samples into a standardised spectrogram, by the recipe's settings of the same names.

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
        return self.samples_for(_MIN_FRAMES)

    def moments(self, sounds: Sounds, index: int) -> np.ndarray:
        """Return the mean and standard deviation of a sound's magnitudes, over its first minute at most."""
        samples = sounds.read(index, count=SECONDS_FOR_MOMENTS * RATE)
        values = self._magnitudes(np.resize(samples, max(len(samples), WINDOW)))
        axis = 0 if self.standardize == "bins" else None
        return np.array([values.mean(axis), values.std(axis) + LEAST_DEVIATION], np.float32)

    def __call__(self, samples: np.ndarray, moments: np.ndarray, min_samples: int) -> np.ndarray:
        """Return an array of (bins, frames, 1). A sound shorter than `min_samples` is repeated."""
        mean, deviation = moments
        values = (self._magnitudes(np.resize(samples, max(len(samples), min_samples))) - mean) / deviation
        if self.spectrum == "two_sided":
            values = np.concatenate([values, values[:, -2:0:-1]], axis=1)
        return values.T[..., None]

    def _magnitudes(self, samples: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(samples.astype(np.float32), WINDOW)[::HOP]
        values = np.abs(rfft(frames * HAMMING, POINTS))
        return np.log1p(values) if self.magnitude == "log" else values


@dataclass(frozen=True)
class Waveform:
    """Scales samples to [-1, 1], for a network with its own spectrogram. Silence pads a short sound."""

    least_samples: int
    longest_seconds: int

    def shape(self, frames: int | None = None) -> tuple[int | None, ...]:
        return (None if frames is None else self.samples_for(frames),)

    def samples_for(self, frames: int) -> int:
        return frames * HOP

    def moments(self, sounds: Sounds, index: int) -> np.ndarray:
        """Return no moments, as a waveform is not standardised."""
        return np.empty(0, np.float32)

    def __call__(self, samples: np.ndarray, moments: np.ndarray, min_samples: int) -> np.ndarray:
        return np.pad(samples.astype(np.float32) / FULL_SCALE, (0, max(min_samples - len(samples), 0)))


FrontEnd = Spectrogram | Waveform


def front_end(recipe: SpeakerRecipe) -> FrontEnd:
    if recipe.spectrum == "waveform":
        return Waveform(WINDOW if recipe.ignore_silence else recipe.frames * HOP, recipe.longest_seconds)
    return Spectrogram(recipe.spectrum, recipe.magnitude, recipe.standardize, recipe.longest_seconds)


def training_batches(
    sounds: Sounds, labels: np.ndarray | None, stream: Stream, frames: int, front: FrontEnd
) -> tf.data.Dataset:
    """Return batches of random crops, with their labels unless `labels` is None, as for noise."""
    length = front.samples_for(frames)
    own = stream.shard.of(stream.rows)
    is_noise = int(labels is None)
    moments = functools.cache(functools.partial(front.moments, sounds))

    def crop(index: int, start: int) -> np.ndarray:
        return front(sounds.read(index, start, length), moments(index), length)

    def read(step: int, chosen: np.ndarray) -> np.ndarray:
        last_starts = np.maximum(sounds.lengths[chosen] - length, 0)
        starts = np.random.default_rng([stream.seed, is_noise, step, 1]).integers(last_starts + 1)
        return np.array(list(map(crop, chosen[own].tolist(), starts[own].tolist())))

    def load(step: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
        crops = call_reader(read, [step, chosen], tf.float32)
        return tf.ensure_shape(crops, [stream.own_rows, *front.shape(frames)])

    return stream.batches(len(sounds), labels, load)


def whole_sound(sounds: Sounds, index: int, front: FrontEnd) -> tuple[np.ndarray, np.ndarray]:
    """Return a sound as a network's input, and as samples from -1 to 1, each as a batch of one row."""
    samples = sounds.read(index, count=front.longest_seconds * RATE)
    prepared = front(samples, front.moments(sounds, index), front.least_samples)
    return np.array([prepared], np.float32), np.array([samples / FULL_SCALE], np.float32)


def whole_sounds(sounds: Sounds, front: FrontEnd) -> tf.data.Dataset:
    """Return every sound once, in order, as `whole_sound` gives it."""

    def batch(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        prepared, samples = call_reader(
            lambda x: whole_sound(sounds, int(x), front), [index], [tf.float32] * 2
        )
        return tf.ensure_shape(prepared, [1, *front.shape()]), tf.ensure_shape(samples, [1, None])

    return parallel_map(tf.data.Dataset.range(len(sounds)), batch)
