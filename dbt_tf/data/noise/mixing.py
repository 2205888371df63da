"""Real sounds at other levels, and under noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.formats.audio import Sounds
from dbt_tf.utils.fingerprints import digest


def gain(decibels: float | np.ndarray) -> np.ndarray:
    return np.power(10, decibels / 20)


def bed_of(noise: np.ndarray, length: int, level: float | np.ndarray) -> np.ndarray:
    """Return the noise, repeated or cut to the length, with `level` as its deviation."""
    return np.resize(noise, length) * np.float32(level / max(noise.std(), 1e-6))


@dataclass(frozen=True)
class UnderNoise(Sounds):
    """Each of the `sounds` under its piece of `noise`.

    Args:
        decibels: The level of each one's noise, against its own.
        margins: For each, the samples of noise alone before and after it. A negative number cuts it short.
    """

    sounds: Sounds
    noise: Sounds
    decibels: np.ndarray
    margins: np.ndarray

    @property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return self.sounds.lengths + self.margins.sum(axis=1)

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        margins = self.margins[index]
        (cut_before, cut_after), most = (-margins).clip(0), count and start + count + abs(margins).sum()
        sound, noise = self.sounds.read(index, count=most), self.noise.read(index, count=most)
        laid = np.pad(sound[cut_before : len(sound) - cut_after], margins.clip(0))
        return (laid + bed_of(noise, len(laid), sound.std() * gain(self.decibels[index])))[start:][:count]

    def name(self, index: int) -> str:
        return self.sounds.name(index)

    def select(self, indices: np.ndarray) -> UnderNoise:
        sounds, noise = self.sounds.select(indices), self.noise.select(indices)
        return UnderNoise(sounds, noise, self.decibels[indices], self.margins[indices])

    def fingerprint(self) -> str:
        return digest(self.sounds.fingerprint(), self.noise.fingerprint(), self.decibels, self.margins)


@dataclass(frozen=True)
class Amplified(Sounds):
    """Each of the `sounds`, louder by its number of `decibels`."""

    sounds: Sounds
    decibels: np.ndarray

    @property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return self.sounds.lengths

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        return self.sounds.read(index, start, count) * gain(self.decibels[index])

    def select(self, indices: np.ndarray) -> Amplified:
        return Amplified(self.sounds.select(indices), self.decibels[indices])

    def fingerprint(self) -> str:
        return digest(self.sounds.fingerprint(), self.decibels)
