"""Finds the files that are one picture or one sound, saved at other sizes or qualities or in other formats.

Two files are copies if their thumbnails differ little, both on average and in every cell. "Little" is
measured against their contrast, so that dark or faint files are not all alike.

Crops and mirror images are not found, nor is a sound that starts later. Copies of 40 pixels or less are often
missed, as are those of a picture that has over 30. Pictures that differ in a tiny detail may count as copies.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Thumbnails = NDArray[np.uint8]  # of (files, cells, channels)

_SIDE = 16
_SOUND_CELLS, _SAMPLES_IN_A_CELL = 512, 4
_MOST_SAMPLES = 30 * 16_000
_NEIGHBOURS = 32
_NEIGHBOUR_RATIO = 0.25
_SEARCH_DIMENSIONS = 8  # a k-d tree is fast only in few


class _Likeness(NamedTuple):
    """The weights of the channels, and how far copies may differ, as shares of their contrast."""

    weights: NDArray[np.float32]
    on_average: float
    in_a_cell: float


_IMAGES = _Likeness(np.array([1, 0.4, 0.4], np.float32), 0.1, 0.4)  # JPEG keeps colour less well
_SOUNDS = _Likeness(np.ones(1, np.float32), 0.25, np.inf)


def thumbnail(decoded: np.ndarray) -> np.ndarray:
    """Return a few hundred bytes that stand for an RGB image, in YCrCb, or for the start of a mono sound.

    A sound is folded onto itself with random signs, which keeps the distances between waveforms. Spectra
    would not do, as all recordings of one steady machine have the same.
    """
    if decoded.ndim == 3:
        small = cv2.resize(decoded, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb).reshape(-1, 3)
    samples = decoded[:_MOST_SAMPLES] - decoded[:_MOST_SAMPLES].mean()
    samples = np.pad(samples, (0, -len(samples) % (_SOUND_CELLS * _SAMPLES_IN_A_CELL)))
    low_notes = samples.reshape(-1, _SAMPLES_IN_A_CELL).mean(axis=1)  # which every codec keeps
    folded = (low_notes * _signs()[: len(low_notes)]).reshape(-1, _SOUND_CELLS, 1).sum(axis=0)
    return np.clip(128 + 32 * folded / (folded.std() + 1e-9), 0, 255).round().astype(np.uint8)


def near_copies(thumbnails: Thumbnails) -> NDArray[np.intp]:
    """Return a number for each thumbnail, which its copies share."""
    return linked(len(thumbnails), _pairs_of_copies(thumbnails, first=0))


def have_copy_among(thumbnails: Thumbnails, known: Thumbnails) -> NDArray[np.bool_]:
    """Return whether each thumbnail is a copy of a known one."""
    rows, others = _pairs_of_copies(np.concatenate([known, thumbnails]), first=len(known)).T
    return np.isin(np.arange(len(thumbnails)), rows[others < len(known)] - len(known))


def _pairs_of_copies(thumbnails: Thumbnails, first: int) -> NDArray[np.intp]:
    """Return pairs of a row, from `first` on, and of any row that is its copy."""
    from scipy.spatial import KDTree

    weights, on_average, in_a_cell = _IMAGES if thumbnails.shape[2] == 3 else _SOUNDS
    shape = thumbnails[0].size, _SEARCH_DIMENSIONS
    projection = np.random.default_rng(0).standard_normal(shape, np.float32)
    points = np.stack([(x * weights).ravel() @ projection for x in thumbnails])
    contrasts = np.array([np.linalg.norm(x.std(axis=0) * weights) for x in thumbnails])
    _, nearest = KDTree(points).query(points[first:], range(1, min(_NEIGHBOURS, len(points)) + 1), eps=1)
    pairs = []
    for row, others in enumerate(nearest, first):
        squares = np.square(thumbnails[others].astype(np.float32) - thumbnails[row]) @ np.square(weights)
        mean, worst = np.sqrt(squares.mean(axis=1)), np.sqrt(squares.max(axis=1))
        contrast = np.minimum(contrasts[row], contrasts[others])
        is_alike = (mean < on_average * contrast) & (worst / in_a_cell < contrast)
        # A fixed camera's pictures are all alike, so a copy must also be far nearer than the others.
        stands_out = mean < _NEIGHBOUR_RATIO * mean.max()
        pairs += [(row, other) for other in others[is_alike & stands_out]]
    return np.array(pairs, np.intp).reshape(-1, 2)


@functools.cache
def _signs() -> NDArray[np.float32]:
    """Return fixed random signs. Runs store thumbnails, and NumPy promises to keep only this generator."""
    return np.random.RandomState(0).choice(np.array([-1, 1], np.float32), _MOST_SAMPLES)


def linked(count: int, pairs: np.ndarray) -> NDArray[np.intp]:
    """Return, for each of `count` items, the lowest item that a chain of `pairs` links it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, components = connected_components(graph, directed=False)
    return np.unique(components, return_index=True)[1][components]
