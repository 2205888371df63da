"""Finds faces with MTCNN: in batches for the paper's miner and aligner, and as a run's `Finder`."""

import functools
import math
import os
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, decode
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.streams import parallel_map
from dbt_tf.faces.finding import Face, Finder, shrunk
from dbt_tf.faces.mtcnn import BOX, PHOTO, SCORE, Boxes, Cascade

# Photos are padded to a multiple of this and batched by shape, so no result depends on a neighbour.
_GRID = 32
_PIXELS_PER_BATCH = 1_000_000
_MAX_THREADS = 8
# At MTCNN's own thresholds, 0.7 and 0.8, half-hidden bystanders get into the noise. A false alarm only costs
# a little background.
_POSSIBLE_SCORE = 0.3
SURE_SCORE = 0.8

# MTCNN's memory grows with the area. Background is cut from the same shrunk copy, so a face too small to be
# found there is as small in a patch.
MAX_SIDE = 640
_CHUNK = 128


class Faces(NamedTuple):
    """One photo's boxes, as rows of (left, top, right, bottom). They may reach outside it."""

    possible: NDArray[np.floating]
    sure: NDArray[np.floating]  # those of `possible` that have a high score


class FaceFinder:
    """Finds the faces in RGB photos of any sizes."""

    def __init__(self) -> None:
        self._cascade = Cascade(_POSSIBLE_SCORE)

    def __call__(self, photos: list[NDArray[np.uint8]]) -> list[Faces]:
        """Return the boxes of each photo's possible and sure faces."""
        return [Faces(table[:, BOX], _sure_rows(table)[:, BOX]) for table in self._tables(photos)]

    def sure(self, photos: list[NDArray[np.uint8]], least_score: float = SURE_SCORE) -> list[list[Face]]:
        """Return each photo's sure faces, from left to right."""
        return [_faces_from_left(_sure_rows(table, least_score)) for table in self._tables(photos)]

    def _tables(self, photos: list[NDArray[np.uint8]]) -> list[Boxes]:
        """Return the cascade's table for each photo."""
        by_shape = defaultdict(list)
        for index, photo in enumerate(photos):
            by_shape[_padded_shape(photo)].append(index)
        batches = []
        for (height, width), members in by_shape.items():
            rows = max(1, _PIXELS_PER_BATCH // (height * width))
            batches += [members[start : start + rows] for start in range(0, len(members), rows)]

        def detect(batch: list[int]) -> dict[int, Boxes]:
            table = self._cascade(np.stack([_pad(photos[index]) for index in batch]))
            return {index: table[table[:, PHOTO] == row] for row, index in enumerate(batch)}

        # One thread's work on boxes overlaps with another's on a network.
        with ThreadPoolExecutor(min((os.cpu_count() or 1) + 1, _MAX_THREADS)) as pool:
            tables = ChainMap(*pool.map(detect, batches))
        return [tables[index] for index in range(len(photos))]


def _sure_rows(table: Boxes, least_score: float = SURE_SCORE) -> Boxes:
    return table[table[:, SCORE] >= least_score]


def _faces_from_left(table: Boxes) -> list[Face]:
    left_edges = table[:, BOX][:, 0]
    return [
        Face(row[BOX], row[SCORE + 1 :].reshape(2, 5).T, row[SCORE]) for row in table[left_edges.argsort()]
    ]


def _padded_shape(photo: NDArray[np.uint8]) -> tuple[int, int]:
    height, width = photo.shape[:2]
    return math.ceil(height / _GRID) * _GRID, math.ceil(width / _GRID) * _GRID


def _pad(photo: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = _padded_shape(photo)
    return np.pad(photo, [(0, height - photo.shape[0]), (0, width - photo.shape[1]), (0, 0)])


@dataclass(frozen=True)
class Photo:
    """A photo, shrunk to at most `MAX_SIDE`, with its index among its sources."""

    index: int
    pixels: NDArray[np.uint8]  # empty if the file could not be decoded
    shrunk_by: float

    def whole(self, sources: Images) -> NDArray[np.uint8]:
        """Return the pixels at their original size."""
        return self.pixels if self.shrunk_by == 1 else sources.decode(self.index)


def read_photos(sources: Images, order: NDArray[np.integer]) -> Iterator[list[Photo]]:
    """Yield the photos at the indices `order`, in chunks. They are decoded in parallel, ahead of MTCNN."""

    def read(index: int) -> tuple[NDArray[np.uint8], np.float64]:
        pixels = decode(sources.read(int(index)))
        if pixels is None:
            return np.zeros((0, 0, 3), np.uint8), np.float64(1)
        small, factor = shrunk(pixels, MAX_SIDE)
        return small, np.float64(factor)

    def load(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
        pixels, factor = call_reader(read, [index], [tf.uint8, tf.float64])
        return index, tf.ensure_shape(pixels, [None, None, 3]), tf.shape(pixels), tf.ensure_shape(factor, [])

    photos = parallel_map(tf.data.Dataset.from_tensor_slices(order), load)
    for chunk in photos.padded_batch(_CHUNK).prefetch(1).as_numpy_iterator():
        yield [
            Photo(int(index), pixels[:height, :width], float(factor))
            for index, pixels, (height, width, _), factor in zip(*chunk, strict=True)
        ]


shared_finder = functools.cache(FaceFinder)


class Mtcnn(Finder):
    least_score, person_score, lead = SURE_SCORE, 0.99, 0.07

    def upright(self, photo: NDArray[np.uint8], least_score: float) -> list[Face]:
        small, factor = shrunk(photo, MAX_SIDE)
        return [face.scaled(factor) for face in shared_finder().sure([small], least_score)[0]]
