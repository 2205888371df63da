"""Bandwidth and length: what tells two sets of sound apart without hearing what is in them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.signal import welch

from dbt_tf.data.formats.audio import RATE, Sounds, resampled
from dbt_tf.utils.fingerprints import digest

_MEASURED = 64
_SECONDS = 10
_LOW_RATES = (8000, 11_025)
_CLIFF_DB = 20
_UNLIKE_LENGTH = 1.5
_LEAST_PIECE = RATE // 10


class Traits(NamedTuple):
    """Of some of a set's sounds: the rates that bound their bandwidth, up to 16 kHz, and their lengths."""

    rates: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sounds: Sounds) -> Traits:
        """Sound that was stored at a higher rate than it was recorded at has a cliff in its spectrum."""
        some = np.random.default_rng(0).permutation(len(sounds))[:_MEASURED]
        drops = np.median([_drops(sounds.read(index, count=_SECONDS * RATE)) for index in some], axis=0)
        most = _LOW_RATES[drops.argmax()] if drops.max() > _CLIFF_DB else RATE
        return cls(np.array([min(sounds.rate(index), most) for index in some]), sounds.lengths[some])

    def exceed(self, other: Traits) -> bool:
        """Whether these sounds are typically wider or much longer."""
        longer = np.median(self.lengths) > _UNLIKE_LENGTH * np.median(other.lengths)
        return bool(longer or np.median(self.rates) > np.median(other.rates))

    def __str__(self) -> str:
        return f"{np.median(self.lengths) / RATE:.2g} s up to {np.median(self.rates) / 2000:.2g} kHz"


@dataclass(frozen=True)
class Pieces(Sounds):
    """Each is a stretch of one of `whole`'s sounds, which has passed through a sample rate."""

    whole: Sounds
    sources: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    rates: np.ndarray

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        count = min(count or self.lengths[index], self.lengths[index] - start)
        samples = self.whole.read(self.sources[index], int(self.starts[index] + start), int(count))
        if (rate := int(self.rates[index])) >= self.whole.rate(self.sources[index]):
            return samples
        return resampled(resampled(samples, RATE, rate), rate, RATE)[: len(samples)]

    def name(self, index: int) -> str:
        return self.whole.name(self.sources[index])

    def rate(self, index: int) -> int:
        return min(int(self.rates[index]), self.whole.rate(self.sources[index]))

    def select(self, indices: np.ndarray) -> Pieces:
        columns = ("sources", "starts", "lengths", "rates")
        return replace(self, **{name: getattr(self, name)[indices] for name in columns})

    def fingerprint(self) -> str:
        sources, places = np.unique(self.sources, return_inverse=True)
        table = np.array([places, self.starts, self.lengths, self.rates], "<i8")
        return digest(self.whole.select(sources).fingerprint(), table)


def cut_up_like(sounds: Sounds, traits: Traits, keep_lengths: bool = False) -> Pieces:
    """All of each sound, in pieces that have the bandwidth and the lengths of `traits`."""
    rng, rows = np.random.default_rng(0), []
    for source, total in enumerate(sounds.lengths.tolist()):
        start = 0
        while start < total:
            model = rng.integers(len(traits.rates))
            length = total if keep_lengths else max(int(traits.lengths[model]), _LEAST_PIECE)
            if not start or start + length <= total:
                rows.append((source, start, min(length, total), traits.rates[model]))
            start += length
    return Pieces(sounds, *np.array(rows).T)


def made_like(sounds: Sounds, traits: Traits) -> Pieces:
    """Each sound around its loudest early moment, with the bandwidth and at most a length of `traits`."""
    sources = np.arange(len(sounds))
    models = sources % len(traits.rates)
    lengths = np.minimum(traits.lengths[models], sounds.lengths)
    loudest = [np.abs(sounds.read(index, count=_SECONDS * RATE)).argmax() for index in sources.tolist()]
    starts = np.clip(loudest - lengths // 2, 0, sounds.lengths - lengths)
    return Pieces(sounds, sources, starts, lengths, traits.rates[models])


def _drops(samples: np.ndarray) -> list[float]:
    """By how many decibels the spectrum falls across half of each low rate."""
    hertz, power = welch(np.resize(samples, max(len(samples), 512)), RATE, nperseg=512)
    level = 10 * np.log10(power + 1e-12)

    def around(middle: float) -> float:
        return float(np.median(level[abs(hertz / middle - 1) < 0.08]))

    return [around(0.42 * rate) - around(0.64 * rate) for rate in _LOW_RATES]
