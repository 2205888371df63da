"""Turns samples into what a network takes: a spectrogram or a waveform. It needs no TensorFlow."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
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
