"""Makes real inputs like the noise in all but content, and the reverse.

Blur, bandwidth and length can tell two sets apart, whatever they hold. `gating.shortcuts` tests for that.
"""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.signal import welch

from dbt_tf.data.formats.audio import RATE, Sounds, resampled
from dbt_tf.data.formats.images import Images, Subset, encode, resize
from dbt_tf.data.noise.sets import Noise
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.threads import in_threads

_SOUNDS_MEASURED = 64
_SECONDS_MEASURED = 10
_LOW_RATES = (8000, 11_025)
_CLIFF_DB = 20
_MAX_LENGTH_RATIO = 1.5
_MIN_PIECE_SAMPLES = RATE // 10

_MOST_EXAMPLES = 1000
_MEASURED = 9
_LARGEST_SIDE = 2048


class Traits(NamedTuple):
    """The effective sample rates, up to 16 kHz, and the lengths of a sample of a set's sounds."""

    rates: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sounds: Sounds) -> Traits:
        """Measure a sample of the sounds. A cliff in the spectrum shows that they were upsampled."""
        sample = np.random.default_rng(0).permutation(len(sounds))[:_SOUNDS_MEASURED]
        each = in_threads(lambda index: _drops(sounds.read(index, count=_SECONDS_MEASURED * RATE)), sample)
        drops = np.median(list(each), axis=0)
        max_rate = _LOW_RATES[drops.argmax()] if drops.max() > _CLIFF_DB else RATE
        return cls(np.array([min(sounds.rate(index), max_rate) for index in sample]), sounds.lengths[sample])

    def exceed(self, other: Traits) -> bool:
        """Return whether these sounds typically have more bandwidth than the others, or are much longer."""
        longer = np.median(self.lengths) > _MAX_LENGTH_RATIO * np.median(other.lengths)
        return bool(longer or np.median(self.rates) > np.median(other.rates))

    def __str__(self) -> str:
        seconds, kilohertz = np.median(self.lengths) / RATE, np.median(self.rates) / 2000
        return f"{seconds:.2g} s long with pitches up to {kilohertz:.2g} kHz"


@dataclass(frozen=True)
class Pieces(Sounds):
    """Segments of the sounds in `whole`, each limited to the bandwidth of its sample rate in `rates`."""

    whole: Sounds
    sources: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    rates: np.ndarray

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        count = min(count or self.lengths[index], self.lengths[index] - start)
        samples = self.whole.read(self.sources[index], int(self.starts[index] + start), int(count))
        rate = int(self.rates[index])
        if rate >= self.whole.rate(self.sources[index]):
            return samples
        return resampled(resampled(samples, RATE, rate), rate, RATE)[: len(samples)]

    def name(self, index: int) -> str:
        start = f" from {self.starts[index] / RATE:.2f} s" if self.starts[index] else ""
        return self.whole.name(self.sources[index]) + start

    def rate(self, index: int) -> int:
        return min(int(self.rates[index]), self.whole.rate(self.sources[index]))

    def select(self, indices: np.ndarray) -> Pieces:
        return Pieces(
            self.whole,
            self.sources[indices],
            self.starts[indices],
            self.lengths[indices],
            self.rates[indices],
        )

    def fingerprint(self) -> str:
        sources, renumbered = np.unique(self.sources, return_inverse=True)
        table = np.array([renumbered, self.starts, self.lengths, self.rates], "<i8")
        return digest(self.whole.select(sources).fingerprint(), table)


def cut_up_like(sounds: Sounds, traits: Traits, keep_lengths: bool = False) -> Pieces:
    """Return the sounds cut into pieces, with bandwidths and lengths drawn from `traits`."""
    rng = np.random.default_rng(0)
    rows = []
    for source, total in enumerate(sounds.lengths.tolist()):
        start = 0
        while start < total:
            target = rng.integers(len(traits.rates))
            length = total if keep_lengths else max(int(traits.lengths[target]), _MIN_PIECE_SAMPLES)
            if start == 0 or start + length <= total:
                rows.append((source, start, min(length, total), traits.rates[target]))
            start += length
    return Pieces(sounds, *np.array(rows).T)


def made_like(sounds: Sounds, traits: Traits) -> Pieces:
    """Return a piece of each sound around its early peak, with a bandwidth and length from `traits`."""
    sources = np.arange(len(sounds))
    targets = sources % len(traits.rates)
    lengths = np.minimum(traits.lengths[targets], sounds.lengths)
    loudest = [
        np.abs(sounds.read(index, count=_SECONDS_MEASURED * RATE)).argmax() for index in sources.tolist()
    ]
    starts = np.clip(loudest - lengths // 2, 0, sounds.lengths - lengths)
    return Pieces(sounds, sources, starts, lengths, traits.rates[targets])


def _drops(samples: np.ndarray) -> list[float]:
    """Return by how many decibels the spectrum falls across the Nyquist frequency of each low rate."""
    hertz, power = welch(np.resize(samples, max(len(samples), 512)), RATE, nperseg=512)
    level = 10 * np.log10(power + 1e-12)

    def around(middle: float) -> float:
        return float(np.median(level[abs(hertz / middle - 1) < 0.08]))

    return [around(0.42 * rate) - around(0.64 * rate) for rate in _LOW_RATES]


def sample_indices(pool: Sized) -> np.ndarray:
    """Return up to 1,000 random indices, the same ones each time."""
    return np.random.default_rng(0).permutation(len(pool))[:_MOST_EXAMPLES]


def resampled_like(noise: Noise, real: Images, size: int) -> Images:
    """Return the real images, each resized and compressed as some patch of mined noise was."""
    assert noise.source_sides is not None
    chosen = np.random.default_rng(0).integers(len(noise.train), size=len(real))
    stored = np.array([min(noise.train.decode(index).shape[:2]) for index in chosen])
    source = np.where(noise.source_sides[chosen] > 0, noise.source_sides[chosen], stored)
    # The sharp part of the noise would dilute the test, so copy only the patches that were enlarged.
    enlarged = source < np.maximum(stored, size)
    sides = np.stack([source, stored], axis=1)[enlarged if enlarged.any() else slice(None)]
    return _Resampled(real, np.arange(len(real)), sides)


def sharpness_tests(real: Images, noise: Noise, size: int) -> dict[str, Images]:
    """Return noise before and after shrinking it to the real images' side, unless a run shrinks both.

    The held-out noise will not do: it is a set's end, and may all come from one soft source.
    """
    side, some = _typical_side(real), noise.train.select(sample_indices(noise.train))
    if side > size or side >= _typical_side(some):
        return {}
    return {"training_noise": some, "shrunk_training_noise": smoothly_shrunk(some, side)}


def smoothly_shrunk(images: Images, side: int) -> Images:
    """Return the images shrunk by a bicubic filter. A run averages areas, which leaves more aliasing."""
    return _Shrunk(images, np.arange(len(images)), side)


def _typical_side(images: Images) -> int:
    return int(np.median([min(images.decode(x).shape[:2]) for x in sample_indices(images)[:_MEASURED]]))


@dataclass(frozen=True)
class _Shrunk(Subset):
    side: int

    def read(self, index: int) -> bytes:
        image = Image.fromarray(self.whole.decode(self.indices[index]))
        return encode(np.asarray(image.resize((self.side, self.side), Image.Resampling.BICUBIC)), ".png")


@dataclass(frozen=True)
class _Resampled(Subset):
    """Images that went the way of a noise patch: shrunk to its source side, resized and stored as JPEG."""

    sides: np.ndarray

    def read(self, index: int) -> bytes:
        source, stored = np.minimum(self.sides[index % len(self.sides)], _LARGEST_SIDE).tolist()
        pixels = self.whole.decode(self.indices[index])
        return encode(resize(resize(pixels, source, source), stored, stored))
