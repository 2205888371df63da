"""Finds faces with MTCNN."""

import os
from collections import ChainMap, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from data_prep.cascade import PHOTO, Cascade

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


class FaceFinder:
    def __init__(self) -> None:
        self._cascade = Cascade(_DOUBTFUL)

    def __call__(self, photos: list[np.ndarray]) -> list[Faces]:
        """Takes RGB photos of any sizes."""
        return [Faces(rows[:, :4], rows[rows[:, 4] >= _SURE, :4]) for rows in self._tables(photos)]

    def landmarks(
        self, photos: list[np.ndarray], centres: list[np.ndarray | None]
    ) -> list[np.ndarray | None]:
        """Five (x, y) points for each photo, or None if it has no face.

        The face is the one nearest the photo's middle or, where `centres` has a point, the one on it.
        """
        found: list[np.ndarray | None] = []
        for photo, point, rows in zip(photos, centres, self._tables(photos), strict=True):
            rows = rows[rows[:, 4] >= _SURE]
            if point is None:
                point = np.array(photo.shape[1::-1]) / 2
            else:
                rows = rows[((rows[:, :2] <= point) & (point <= rows[:, 2:4])).all(axis=1)]
            distances = np.linalg.norm((rows[:, :2] + rows[:, 2:4]) / 2 - point, axis=1)
            found.append(rows[distances.argmin(), 5:].reshape(2, 5).T if len(rows) else None)
        return found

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
