"""Noise for users who have no other: scrambled images, or what lies between the stretches of recordings."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from dbt_tf.data.examples import TRAIN, Examples
from dbt_tf.data.formats.audio import RATE, SoundFiles, Sounds, Together, header_length
from dbt_tf.data.formats.images import Computed, Images
from dbt_tf.data.noise.likeness import Traits, cut_up_like
from dbt_tf.data.noise.sets import Noise, hold_out
from dbt_tf.utils.fingerprints import digest

_TILES = "cut into 2x2 to 4x4 tiles that are shuffled and turned"
_TURNS = "turned on their side or upside down"
HOW = {"tiles": _TILES, "turns": _TURNS, "both": f"{_TURNS}, or {_TILES}"}

_TRAIN_VARIANTS = 8
_HELD_OUT_VARIANTS = 2

_MARGIN_SECONDS = 0.1  # at each end of a stretch, where its sound fades
_LEAST_GAP_SECONDS = 0.25
_LEAST_PIECES = 10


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


def find_gaps(examples: Examples) -> SoundFiles | None:
    """Return what no stretch covers in the training recordings, or None if that is too little to learn."""
    if examples.spans is None or examples.paths is None:
        return None
    stretches = defaultdict(list)
    for path, span in zip(examples.paths, examples.spans.tolist(), strict=True):
        stretches[path].append(span)
    paths, spans = [], []
    labelled = {examples.paths[row] for row in np.flatnonzero(examples.splits == TRAIN)}
    for path in sorted(labelled.union(examples.blank_recordings(TRAIN))):
        free_from, seconds = 0.0, header_length(examples.root / path) / RATE
        for start, end in [*sorted(stretches[path]), (seconds, seconds)]:
            if start - _MARGIN_SECONDS - free_from >= _LEAST_GAP_SECONDS:
                paths.append(path)
                spans.append((free_from, start - _MARGIN_SECONDS))
            free_from = max(free_from, end + _MARGIN_SECONDS)
    lengths = np.array([(end - start) * RATE for start, end in spans], np.int64)
    if np.maximum(lengths // np.median(examples.train.rows.lengths), 1).sum() < _LEAST_PIECES:
        return None
    return SoundFiles(examples.root, paths, lengths, np.array(spans))


def noise_from(gaps: SoundFiles, stretches: SoundFiles, given: Noise[Sounds] | None = None) -> Noise[Sounds]:
    """Return the gaps in pieces as long as the stretches, so that length tells the detector nothing.

    Any `given` noise follows them.
    """
    pieces = cut_up_like(gaps, Traits.of(stretches))
    train, held_out = hold_out(len(pieces))
    note = (
        f"The noise {'includes' if given else 'is'} the {gaps.lengths.sum() / RATE:,.0f} s between the "
        f"stretches, in {len(pieces):,} pieces. If it holds sounds of your classes, label those."
    )
    neighbours = _nearest(gaps, stretches)[pieces.sources[train]]
    if given is None:
        return Noise(pieces.select(train), pieces.select(held_out), notes=[note], neighbours=neighbours)
    return replace(
        given,
        train=Together([pieces.select(train), given.train]),
        held_out=Together([pieces.select(held_out), given.held_out]),
        notes=[note, *given.notes],
        neighbours=np.pad(neighbours, (0, len(given.train)), constant_values=-1),
    )


def _nearest(gaps: SoundFiles, stretches: SoundFiles) -> np.ndarray:
    """Return the stretch that starts nearest to the end of each gap in its recording, or -1."""
    assert gaps.spans is not None
    assert stretches.spans is not None
    rows = defaultdict(list)
    for row, path in enumerate(stretches.paths):
        rows[path].append(row)
    nearest = np.full(len(gaps), -1)
    for gap, path in enumerate(gaps.paths):
        if own := rows.get(path):
            nearest[gap] = own[np.abs(stretches.spans[own, 0] - gaps.spans[gap, 1]).argmin()]
    return nearest
