"""Finds the images that are one picture, saved at other sizes or qualities or in other formats.

Two images are copies if their thumbnails differ little, both on average and in every cell. "Little" is
measured against their contrast, so that dark or faint images are not all alike.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

THUMBNAIL = (16, 16, 3)

_CHANNEL_WEIGHTS = np.array([1, 0.4, 0.4], np.float32)  # of Y, Cr and Cb, as JPEG keeps colour less well
_MEAN_TOLERANCE, _CELL_TOLERANCE = 0.1, 0.4  # as shares of the contrast
_NEIGHBOURS = 32
_NEIGHBOUR_RATIO = 0.25
_SEARCH_DIMENSIONS = 8  # a k-d tree is fast only in few


def thumbnail(pixels: NDArray[np.uint8]) -> np.ndarray:
    """Return an RGB image's thumbnail, in YCrCb."""
    return cv2.cvtColor(cv2.resize(pixels, THUMBNAIL[:2], interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2YCrCb)


def near_copies(thumbnails: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return a number for each thumbnail, which its copies share."""
    from scipy.spatial import KDTree

    count = len(thumbnails)
    cells = thumbnails.reshape(count, -1, 3)
    projection = np.random.default_rng(0).standard_normal((cells[0].size, _SEARCH_DIMENSIONS), np.float32)
    points = np.stack([(x * _CHANNEL_WEIGHTS).ravel() @ projection for x in cells])
    contrasts = np.array([np.linalg.norm(x.std(axis=0) * _CHANNEL_WEIGHTS) for x in cells])
    _, nearest = KDTree(points).query(points, range(1, min(_NEIGHBOURS, count) + 1), eps=1)
    pairs = []
    for row, others in enumerate(nearest):
        squares = np.square(cells[others].astype(np.float32) - cells[row]) @ np.square(_CHANNEL_WEIGHTS)
        mean, worst = np.sqrt(squares.mean(axis=1)), np.sqrt(squares.max(axis=1))
        contrast = np.minimum(contrasts[row], contrasts[others])
        is_alike = (mean < _MEAN_TOLERANCE * contrast) & (worst < _CELL_TOLERANCE * contrast)
        # A fixed camera's pictures are all alike, so a copy must also be far nearer than the others.
        stands_out = mean < _NEIGHBOUR_RATIO * mean.max()
        pairs += [(row, other) for other in others[is_alike & stands_out]]
    return linked(count, np.array(pairs, int).reshape(-1, 2))


def linked(count: int, pairs: np.ndarray) -> NDArray[np.intp]:
    """Return, for each of `count` items, the lowest item that a chain of `pairs` links it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, components = connected_components(graph, directed=False)
    return np.unique(components, return_index=True)[1][components]
