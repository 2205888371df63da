"""Makes noise from labelled images, for users who have no other.

It only moves pixels about, so it has the colours, sharpness and compression of the real images, and the
detector has no shortcut to learn there.
"""

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.formats.images import Computed, Images
from dbt_tf.data.noise.sets import Noise
from dbt_tf.utils.fingerprints import digest

_TILES = "cut into 2x2 to 4x4 tiles that are shuffled and turned"
_TURNS = "turned on their side or upside down"
HOW = {"tiles": _TILES, "turns": _TURNS, "both": f"{_TURNS}, or {_TILES}"}

_TRAIN_VARIANTS = 8
_HELD_OUT_VARIANTS = 2


def derive_noise(train: Images, validation: Images | None, how: str, size: int | None) -> Noise:
    """Return noise made by rotating the images or shuffling their tiles.

    Args:
        how: A key of `HOW`.
        size: The model's input size, or None if it trains on crops and so needs images at their own size.
    """
    held_out = validation or train.select(np.zeros(0, int))
    return Noise(
        _Scrambled(train, _TRAIN_VARIANTS, how, size), _Scrambled(held_out, _HELD_OUT_VARIANTS, how, size)
    )


@dataclass(frozen=True)
class _Scrambled(Computed):
    """Makes `variants` images from each of the `originals`. `how` and `size` are as for `derive_noise`."""

    originals: Images
    variants: int
    how: str
    size: int | None

    def __len__(self) -> int:
        return len(self.originals) * self.variants

    def name(self, index: int) -> str:
        return self.originals.name(index // self.variants)

    def decode(self, index: int) -> np.ndarray:
        original, variant = divmod(int(index), self.variants)
        pixels = (
            self.originals.load([original], self.size)[0] if self.size else self.originals.decode(original)
        )
        rng = np.random.default_rng([original, variant])
        rotate_whole = self.how == "turns" or (self.how == "both" and variant % 2 == 1)
        if rotate_whole or min(pixels.shape[:2]) < 4:
            return np.ascontiguousarray(np.rot90(pixels, int(rng.integers(1, 4))))
        return _shuffled_tiles(pixels, int(rng.integers(2, 5)), rng)

    def fingerprint(self) -> str:
        return digest("derived", self.originals.fingerprint())


def _shuffled_tiles(pixels: np.ndarray, across: int, rng: np.random.Generator) -> np.ndarray:
    """Return the image with its square tiles shuffled and rotated. Any margin beyond them stays."""
    side = min(pixels.shape[:2]) // across
    corners = np.ndindex(pixels.shape[0] // side, pixels.shape[1] // side)
    tiles = [
        np.s_[side * row : side * (row + 1), side * column : side * (column + 1)] for row, column in corners
    ]
    order = rng.permutation(len(tiles))
    shuffled = pixels.copy()
    for source, target in zip(order, np.roll(order, 1), strict=True):  # one cycle, so every tile moves
        shuffled[tiles[target]] = np.rot90(pixels[tiles[source]], int(rng.integers(4)))
    return shuffled
