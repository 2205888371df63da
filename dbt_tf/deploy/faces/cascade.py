"""MTCNN (Zhang et al. 2016) for a batch of photos, on the weights of the mtcnn package.

Unlike the package, it thins overlapping boxes hard before the costly networks see them. A table has a row for
each box: its photo, left, top, right, bottom and score.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from dbt_tf.deploy.faces.networks import judge, scanner

PHOTO, BOX, SCORE = 0, slice(1, 5), 5

_SMALLEST_FACE = 20
_WINDOW, _STRIDE = 12, 2  # of the first network
_PYRAMID_STEP = 0.709
_PROPOSED = 0.6
_CROPS_AT_ONCE = 256
_MOST_OVERLAP = 0.5  # the package allows 0.7, and judges half as many boxes again


class Cascade:
    """Keeps boxes whose score is above `threshold` in the second and third networks."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._scan, self._refine, self._output = scanner(_PROPOSED), judge("rnet", 24), judge("onet", 48)

    def __call__(self, photos: np.ndarray) -> np.ndarray:
        """From uint8 RGB photos of one size to a table that has five x and five y after each score."""
        pixels = tf.constant(photos)
        table = _thinned(self._proposals(photos), _MOST_OVERLAP)
        table = _thinned(self._judged(self._refine, pixels, table), _MOST_OVERLAP)
        return _thinned(self._judged(self._output, pixels, table), 0.7, of_smaller=True)

    def _proposals(self, photos: np.ndarray) -> np.ndarray:
        height, width = photos.shape[1:3]
        tables, scale = [np.empty((0, SCORE + 1))], _WINDOW / _SMALLEST_FACE
        while min(height, width) * scale >= _WINDOW:
            size = int(width * scale), int(height * scale)
            photos = np.stack([cv2.resize(photo, size) for photo in photos])  # from the level before
            places, offsets, scores = (x.numpy() for x in self._scan(photos))
            corners = places[:, [2, 1, 2, 1]] * _STRIDE + [1, 1, _WINDOW, _WINDOW]
            boxes = (corners + offsets * (_WINDOW - 1)) / scale
            tables.append(np.column_stack([places[:, 0], boxes, scores]))
            scale *= _PYRAMID_STEP
        return np.concatenate(tables)

    def _judged(self, network: Callable[..., Any], pixels: Any, table: np.ndarray) -> np.ndarray:
        """The boxes that pass, as the network corrects them, and any landmarks that it gives."""
        if not len(table):  # oneDNN gives an empty batch the wrong shape
            return np.empty((0, SCORE + 11))
        centres = (table[:, 1:3] + table[:, 3:5]) / 2
        sides = (table[:, 3:5] - table[:, 1:3]).max(axis=1, keepdims=True)
        squares = np.hstack([centres - sides / 2, centres + sides / 2])
        photos, boxes = table[:, PHOTO].astype(np.int32), squares.astype(np.float32)
        pieces = (slice(at, at + _CROPS_AT_ONCE) for at in range(0, len(table), _CROPS_AT_ONCE))
        outputs = np.vstack([network(pixels, photos[piece], boxes[piece]) for piece in pieces])
        offsets, points, scores = outputs[:, :4], outputs[:, 4:-1], outputs[:, -1]
        points = points * (sides + 1) + squares[:, :2].repeat(points.shape[1] // 2, axis=1) - 1
        judged = np.column_stack([photos, squares + offsets * (sides + 1), scores, points])
        return judged[scores > self._threshold]


def _thinned(table: np.ndarray, most_overlap: float, of_smaller: bool = False) -> np.ndarray:
    """Drops each box that overlaps a better one of its photo, as a share of their union or of the smaller."""
    table = table[np.lexsort((-table[:, SCORE], table[:, PHOTO]))]
    kept = []
    for rows in np.split(table, np.flatnonzero(np.diff(table[:, PHOTO])) + 1):
        left, top, right, bottom = rows[:, BOX].T.astype(np.float32)
        widths = np.minimum.outer(right, right) - np.maximum.outer(left, left)
        heights = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
        shared, areas = np.maximum(widths, 0) * np.maximum(heights, 0), (right - left) * (bottom - top)
        whole = np.minimum.outer(areas, areas) if of_smaller else np.add.outer(areas, areas) - shared
        kept.append(rows[~np.triu(shared > most_overlap * whole, k=1).any(axis=0)])
    return np.concatenate(kept)
