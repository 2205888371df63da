"""MTCNN (Zhang et al. 2016) for a batch of photos, on the weights of the mtcnn package.

Unlike the package, it suppresses overlapping boxes hard before the costly networks see them. Boxes travel in
a table with a row for each: the index of its photo, its left, top, right and bottom, and its score.
"""

import cv2
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.deploy.faces.networks import RefinementStage, proposal_stage, refinement_stage

Table = NDArray[np.floating]
PHOTO, BOX, SCORE = 0, slice(1, 5), 5  # its columns

_LANDMARK_COLUMNS = 10
_SMALLEST_FACE = 20
_WINDOW, _STRIDE = 12, 2  # of P-Net
_PYRAMID_STEP = 0.709
_PROPOSAL_THRESHOLD = 0.6
_CROPS_AT_ONCE = 256
_MAX_OVERLAP = 0.5  # the package allows 0.7, and so refines half as many boxes again
_MAX_FINAL_OVERLAP = 0.7


class Cascade:
    """MTCNN's three networks in turn. A box is kept if R-Net and O-Net both score it above `threshold`."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._pnet = proposal_stage(_PROPOSAL_THRESHOLD)
        self._rnet = refinement_stage("rnet", side=24)
        self._onet = refinement_stage("onet", side=48)

    def __call__(self, photos: NDArray[np.uint8]) -> Table:
        """Return the table of faces in RGB photos of one size. Five landmarks' x, then y, end each row."""
        pixels = tf.constant(photos)
        table = _suppress_overlaps(self._propose(photos), _MAX_OVERLAP)
        table = _suppress_overlaps(self._refine(self._rnet, pixels, table), _MAX_OVERLAP)
        table = self._refine(self._onet, pixels, table)
        return _suppress_overlaps(table, _MAX_FINAL_OVERLAP, of_smaller=True)

    def _propose(self, photos: NDArray[np.uint8]) -> Table:
        """Return the boxes that P-Net finds at all levels of an image pyramid."""
        height, width = photos.shape[1:3]
        tables = [np.empty((0, SCORE + 1))]
        scale = _WINDOW / _SMALLEST_FACE
        while min(height, width) * scale >= _WINDOW:
            size = int(width * scale), int(height * scale)
            photos = np.stack([cv2.resize(photo, size) for photo in photos])  # from the level before
            windows, offsets, scores = (x.numpy() for x in self._pnet(photos))
            corners = windows[:, [2, 1, 2, 1]] * _STRIDE + [1, 1, _WINDOW, _WINDOW]
            boxes = (corners + offsets * (_WINDOW - 1)) / scale
            tables.append(np.column_stack([windows[:, 0], boxes, scores]))
            scale *= _PYRAMID_STEP
        return np.concatenate(tables)

    def _refine(self, network: RefinementStage, pixels: tf.Tensor, table: Table) -> Table:
        """Return the boxes that pass `network`, as it corrects them, with any landmarks that it gives."""
        if not len(table):  # oneDNN gives an empty batch the wrong shape
            return np.empty((0, SCORE + 1 + _LANDMARK_COLUMNS))
        top_left, bottom_right = np.hsplit(table[:, BOX], 2)
        centres = (top_left + bottom_right) / 2
        sides = (bottom_right - top_left).max(axis=1, keepdims=True)
        squares = np.hstack([centres - sides / 2, centres + sides / 2])
        photo_indices = table[:, PHOTO].astype(np.int32)
        boxes = squares.astype(np.float32)
        pieces = (slice(start, start + _CROPS_AT_ONCE) for start in range(0, len(table), _CROPS_AT_ONCE))
        outputs = np.vstack([network(pixels, photo_indices[piece], boxes[piece]) for piece in pieces])
        offsets, landmarks, scores = outputs[:, :4], outputs[:, 4:-1], outputs[:, -1]
        landmarks = landmarks * (sides + 1) + squares[:, :2].repeat(landmarks.shape[1] // 2, axis=1) - 1
        refined = np.column_stack([photo_indices, squares + offsets * (sides + 1), scores, landmarks])
        return refined[scores > self._threshold]


def _suppress_overlaps(table: Table, max_overlap: float, of_smaller: bool = False) -> Table:
    """Drop each box that overlaps a better one in its photo, even if that is dropped too (Fast NMS).

    The overlap is the intersection over the union, or with `of_smaller`, over the smaller box's area.
    """
    table = table[np.lexsort((-table[:, SCORE], table[:, PHOTO]))]
    photo_starts = np.flatnonzero(np.diff(table[:, PHOTO])) + 1
    kept = []
    for rows in np.split(table, photo_starts):
        left, top, right, bottom = rows[:, BOX].T.astype(np.float32)
        widths = np.minimum.outer(right, right) - np.maximum.outer(left, left)
        heights = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
        intersections = np.maximum(widths, 0) * np.maximum(heights, 0)
        areas = (right - left) * (bottom - top)
        whole = np.minimum.outer(areas, areas) if of_smaller else np.add.outer(areas, areas) - intersections
        overlaps_better = np.triu(intersections > max_overlap * whole, k=1).any(axis=0)
        kept.append(rows[~overlaps_better])
    return np.concatenate(kept)
