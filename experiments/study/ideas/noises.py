"""Noise that is harder to tell from the training images than background is."""

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.formats.images import Images
from dbt_tf.data.noise.derived import Variants, derive_noise
from dbt_tf.data.noise.sets import Noise
from dbt_tf.utils.fingerprints import digest

_VARIANTS = 8


def make_noise(name: str, train: Images, validation: Images, background: Noise, size: int) -> Noise:
    """`name` is `blends`, or a value of the setting `derived_noise`."""
    if name != "blends":
        return derive_noise(train, validation, name, size)
    return Noise(
        _Blends(train, _VARIANTS, background.train, size),
        _Blends(validation, _VARIANTS, background.held_out, size),
    )


@dataclass(frozen=True)
class _Blends(Variants):
    """Half a real image and half background."""

    background: Images
    size: int

    def decode(self, index: int) -> np.ndarray:
        other = int(np.random.default_rng(index).integers(len(self.background)))
        halves = (
            self.originals.load([index // _VARIANTS], self.size),
            self.background.load([other], self.size),
        )
        return np.concatenate(halves).mean(axis=0).round().astype(np.uint8)

    def fingerprint(self) -> str:
        return digest("blends", self.originals.fingerprint(), self.background.fingerprint())
