"""Sounds that are computed: noise for a run that has none, and real sounds that are altered."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dbt_tf.data.formats.audio import RATE, Sounds
from dbt_tf.data.noise.likeness import Traits, cut_up_like
from dbt_tf.utils.fingerprints import digest

_COUNT = 200
_SOUNDS_MEASURED = 32
_DECIBELS = (-55, 5)  # against the usual real sound
_TILT = (-9, 3)  # in decibels for each octave
_TONAL_SHARE, _WAVERING_SHARE = 0.4, 0.5
_HARMONICS = np.arange(1, 13)[:, None]
_OCTAVES = np.linspace(-5, 3, 13)  # from 1 kHz. The spectrum has a random bump at each
_MOST_LEAD = RATE // 4  # of noise alone, before and after a sound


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
            samples = _gain(rng.uniform(-40, 0)) * samples + _tone(length, rng)
        octaves = np.log2(np.maximum(np.fft.rfftfreq(length, 1 / RATE), 30) / 1000)
        bumps = np.interp(octaves, _OCTAVES, rng.normal(0, rng.uniform(0, 8), len(_OCTAVES)))
        samples = np.fft.irfft(np.fft.rfft(samples) * _gain(rng.uniform(*_TILT) * octaves + bumps), length)
        if rng.random() < _WAVERING_SHARE:
            swings = rng.normal(0, rng.uniform(3, 12), 2 + int(rng.uniform(1, 20) * length / RATE))
            samples *= _gain(np.interp(np.linspace(0, len(swings) - 1, length), range(len(swings)), swings))
        samples *= self.level * _gain(rng.uniform(*_DECIBELS)) / samples.std()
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


def _gain(decibels: float | np.ndarray) -> np.ndarray:
    return np.power(10, decibels / 20)


@dataclass(frozen=True)
class UnderNoise(Sounds):
    """Each of the `sounds` under its piece of `noise`, which is made as loud, and lasts longer."""

    sounds: Sounds
    noise: Sounds

    @property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return self.sounds.lengths + 2 * np.minimum(self.sounds.lengths // 2, _MOST_LEAD)

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        end, lead = count and start + count, min(int(self.sounds.lengths[index]) // 2, _MOST_LEAD)
        sound, noise = self.sounds.read(index, count=end), self.noise.read(index, count=end)
        mixed = np.resize(noise, len(sound) + 2 * lead) * (sound.std() / max(noise.std(), 1e-6))
        mixed[lead : lead + len(sound)] += sound
        return mixed[start:end]

    def name(self, index: int) -> str:
        return self.sounds.name(index)

    def select(self, indices: np.ndarray) -> UnderNoise:
        return UnderNoise(self.sounds.select(indices), self.noise.select(indices))

    def fingerprint(self) -> str:
        return digest(self.sounds.fingerprint(), self.noise.fingerprint())


@dataclass(frozen=True)
class Amplified(Sounds):
    """Each of the `sounds`, louder by its number of `decibels`."""

    sounds: Sounds
    decibels: np.ndarray

    @property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return self.sounds.lengths

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        return self.sounds.read(index, start, count) * _gain(self.decibels[index])

    def select(self, indices: np.ndarray) -> Amplified:
        return Amplified(self.sounds.select(indices), self.decibels[indices])

    def fingerprint(self) -> str:
        return digest(self.sounds.fingerprint(), self.decibels)
