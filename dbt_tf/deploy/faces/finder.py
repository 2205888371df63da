"""Finds faces with MTCNN."""

import os
from collections import ChainMap, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dbt_tf.deploy.faces.cascade import PHOTO, Cascade

# Photos are padded to a multiple of this and batched by shape, so no result depends on a neighbour.
_GRID = 32
_PIXELS_PER_BATCH = 1_000_000
_MOST_THREADS = 8
# At MTCNN's own thresholds, 0.7 and 0.8, half-hidden bystanders get into the noise. A false alarm only costs
# a little background.
_DOUBTFUL = 0.3
_SURE = 0.8


class Faces(NamedTuple):
    """One photo's boxes, as rows of (left, top, right, bottom). They may reach outside it."""

    possible: np.ndarray
    sure: np.ndarray  # some of the above


class Face(NamedTuple):
    """A box as in `Faces`, and five (x, y) points."""

    box: np.ndarray
    landmarks: np.ndarray

    @property
    def area(self) -> float:
        return float(np.prod(self.box[2:] - self.box[:2]))

    def distance(self, point: np.ndarray) -> float:
        return float(np.linalg.norm((self.box[:2] + self.box[2:]) / 2 - point))

    def holds(self, point: np.ndarray) -> bool:
        return bool(((self.box[:2] <= point) & (point <= self.box[2:])).all())


class FaceFinder:
    def __init__(self) -> None:
        self._cascade = Cascade(_DOUBTFUL)

    def __call__(self, photos: list[np.ndarray]) -> list[Faces]:
        """Takes RGB photos of any sizes."""
        return [Faces(rows[:, :4], rows[rows[:, 4] >= _SURE, :4]) for rows in self._tables(photos)]

    def sure(self, photos: list[np.ndarray]) -> list[list[Face]]:
        """Each photo's faces, from left to right."""
        tables = (rows[rows[:, 4] >= _SURE] for rows in self._tables(photos))
        return [[Face(x[:4], x[5:].reshape(2, 5).T) for x in rows[rows[:, 0].argsort()]] for rows in tables]

    def _tables(self, photos: list[np.ndarray]) -> list[np.ndarray]:
        """For each photo, rows of a box, its score, five x and five y."""
        by_shape = defaultdict(list)
        for index, photo in enumerate(photos):
            by_shape[tuple(side + -side % _GRID for side in photo.shape[:2])].append(index)
        batches = []
        for (height, width), members in by_shape.items():
            rows = max(1, _PIXELS_PER_BATCH // (height * width))
            batches += [members[start : start + rows] for start in range(0, len(members), rows)]

        def detect(batch: list[int]) -> dict[int, np.ndarray]:
            table = self._cascade(np.stack([_pad(photos[index]) for index in batch]))
            return {index: table[table[:, PHOTO] == row, 1:] for row, index in enumerate(batch)}

        # One thread's work on boxes overlaps with another's on a network.
        with ThreadPoolExecutor(min((os.cpu_count() or 1) + 1, _MOST_THREADS)) as pool:
            faces = ChainMap(*pool.map(detect, batches))
        return [faces[index] for index in range(len(photos))]


def _pad(photo: np.ndarray) -> np.ndarray:
    return np.pad(photo, [(0, -photo.shape[0] % _GRID), (0, -photo.shape[1] % _GRID), (0, 0)])
