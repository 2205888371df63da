"""Noise that is harder to tell from the training images than background is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.derived import derive_noise
from dbt_tf.data.images import Images, digest, encode
from dbt_tf.data.noise import Noise

_VARIANTS = 8


def make_noise(name: str, train: Images, validation: Images, background: Noise, size: int) -> Noise:
    """`name` is `blends`, or a value of the setting `derived_noise`."""
    if name != "blends":
        return derive_noise(train, validation, name, size)
    return Noise(_Blends(train, background.train, size), _Blends(validation, background.held_out, size), None)


@dataclass(frozen=True)
class _Blends(Images):
    """Half a real image and half background."""

    originals: Images
    background: Images
    size: int

    def __len__(self) -> int:
        return len(self.originals) * _VARIANTS

    def decode(self, index: int) -> np.ndarray:
        other = int(np.random.default_rng(index).integers(len(self.background)))
        halves = (
            self.originals.load([index // _VARIANTS], self.size),
            self.background.load([other], self.size),
        )
        return np.concatenate(halves).mean(axis=0).round().astype(np.uint8)

    def read(self, index: int) -> bytes:
        return encode(self.decode(index), ".png")

    def name(self, index: int) -> str:
        return self.originals.name(index // _VARIANTS)

    def fingerprint(self) -> str:
        return digest("blends", self.originals.fingerprint(), self.background.fingerprint())
