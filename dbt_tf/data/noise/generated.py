"""Computed noise, for a run on sounds that has none."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dbt_tf.data.formats.audio import RATE, Sounds
from dbt_tf.data.noise.likeness import Traits, cut_up_like
from dbt_tf.data.noise.mixing import gain
from dbt_tf.utils.fingerprints import digest

_COUNT = 200
_SOUNDS_MEASURED = 32
_DECIBELS = (-55, 5)  # against the usual real sound
_TILT = (-9, 3)  # in decibels for each octave
_TONAL_SHARE, _WAVERING_SHARE = 0.4, 0.5
_HARMONICS = np.arange(1, 13)[:, None]
_OCTAVES = np.linspace(-5, 3, 13)  # from 1 kHz. The spectrum has a random bump at each


def generated_like(real: Sounds, longest_seconds: int) -> Sounds:
    """Return hisses, rumbles, hums and whistles, with the lengths and the bandwidths of the real sounds."""
    traits, most = Traits.of(real), longest_seconds * RATE
    measured = np.random.default_rng(0).permutation(len(real))[:_SOUNDS_MEASURED]
    level = float(np.median([real.read(index, count=most).std() for index in measured]))
    lengths = np.resize(np.clip(traits.lengths, RATE // 10, most), _COUNT)
    return cut_up_like(_Generated(np.arange(_COUNT), lengths, round(level, 2)), traits, keep_lengths=True)


@dataclass(frozen=True)
class _Generated(Sounds):
    """A sound for each of the `seeds`. `level` is the deviation of the usual real sound."""

    seeds: np.ndarray
    lengths: np.ndarray
    level: float

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        rng, length = np.random.default_rng(self.seeds[index]), int(self.lengths[index])
        samples = rng.normal(size=length)
        if rng.random() < _TONAL_SHARE:
            samples = gain(rng.uniform(-40, 0)) * samples + _tone(length, rng)
        octaves = np.log2(np.maximum(np.fft.rfftfreq(length, 1 / RATE), 30) / 1000)
        bumps = np.interp(octaves, _OCTAVES, rng.normal(0, rng.uniform(0, 8), len(_OCTAVES)))
        samples = np.fft.irfft(np.fft.rfft(samples) * gain(rng.uniform(*_TILT) * octaves + bumps), length)
        if rng.random() < _WAVERING_SHARE:
            swings = rng.normal(0, rng.uniform(3, 12), 2 + int(rng.uniform(1, 20) * length / RATE))
            samples *= gain(np.interp(np.linspace(0, len(swings) - 1, length), range(len(swings)), swings))
        samples *= self.level * gain(rng.uniform(*_DECIBELS)) / samples.std()
        return samples[start:][:count].astype(np.float32)

    def name(self, index: int) -> str:
        return f"generated noise {self.seeds[index]}"

    def select(self, indices: np.ndarray) -> _Generated:
        return replace(self, seeds=self.seeds[indices], lengths=self.lengths[indices])

    def fingerprint(self) -> str:
        return digest(f"generated at {self.level}", np.array([self.seeds, self.lengths], "<i8"))


def _tone(length: int, rng: np.random.Generator) -> np.ndarray:
    """Return a tone with its harmonics, whose pitch glides."""
    hertz = 50 * 2 ** (rng.uniform(0, 5.5) + np.linspace(0, rng.normal(0, 0.3), length))
    phases = (2 * np.pi * np.cumsum(hertz) / RATE % (2 * np.pi)).astype(np.float32)
    heard = _HARMONICS[_HARMONICS[:, 0] * hertz.min() < RATE / 2].astype(np.float32)
    return (np.sin(heard * phases) * heard ** -rng.uniform(0, 2)).sum(axis=0)
