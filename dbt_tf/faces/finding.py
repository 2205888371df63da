"""Finds every face in some photos with MTCNN, whichever way up they lie, and tells crops from raw photos."""

import functools
import math
import os
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, Pixels, decode, resize
from dbt_tf.data.pipeline.python_calls import call_reader, reader_errors
from dbt_tf.data.pipeline.streams import parallel_map
from dbt_tf.faces.alignment import SIDE, TEMPLATE, is_crop, similarity, smooth_warp
from dbt_tf.faces.mtcnn import BOX, PHOTO, SCORE, Boxes, Cascade
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar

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

# MTCNN finds one sideways face in five as if it stood upright, with a lower score and wrong landmarks.
UPRIGHT_SCORE = 0.99
_LEAST_TURNED_SCORE = 0.9

_SAMPLE = 32
_LEAST_SIDE = 32  # a smaller image is too coarse to judge
_MOST_CHECKED_SIDE = 320
_MAX_OFFSET = 6  # in pixels of the template
_MAX_RAW_SHARE = 0.25  # MTCNN misplaces some faces, above all profiles
_ADVICE = "Make aligned crops with python -m data_prep.align"


class Faces(NamedTuple):
    """One photo's boxes, as rows of (left, top, right, bottom). They may reach outside it."""

    possible: NDArray[np.floating]
    sure: NDArray[np.floating]  # those of `possible` that have a high score


class Face(NamedTuple):
    """One face: its box as (left, top, right, bottom), and its five landmarks as rows of (x, y)."""

    box: NDArray[np.floating]
    landmarks: NDArray[np.floating]
    score: float = 1.0

    @property
    def area(self) -> float:
        return float(np.prod(self.box[2:] - self.box[:2]))

    def distance(self, point: NDArray[np.floating]) -> float:
        """Return the distance from the box's centre to `point`."""
        return float(np.linalg.norm((self.box[:2] + self.box[2:]) / 2 - point))

    def holds(self, point: NDArray[np.floating]) -> bool:
        """Return whether `point` lies in the box."""
        return bool(((self.box[:2] <= point) & (point <= self.box[2:])).all())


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

    def unshrunk(self, points: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return points of the shrunk photo in the coordinates of the original."""
        return (points + 0.5) * self.shrunk_by - 0.5

    def whole(self, sources: Images) -> NDArray[np.uint8]:
        """Return the pixels at their original size."""
        return self.pixels if self.shrunk_by == 1 else sources.decode(self.index)


def read_photos(sources: Images, order: NDArray[np.integer]) -> Iterator[list[Photo]]:
    """Yield the photos at the indices `order`, in chunks. They are decoded in parallel, ahead of MTCNN."""

    def read(index: int) -> tuple[NDArray[np.uint8], np.float64]:
        pixels = decode(sources.read(int(index)))
        if pixels is None:
            return np.zeros((0, 0, 3), np.uint8), np.float64(1)
        factor = max(1.0, max(pixels.shape[:2]) / MAX_SIDE)
        height, width = (max(1, int(side / factor + 1e-6)) for side in pixels.shape[:2])
        return resize(pixels, height, width), np.float64(factor)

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


class Found(NamedTuple):
    """The faces in some photos.

    Args:
        faces: By the photo's number, its faces from left to right, in the photo's own pixels.
        crops: The aligned faces in that order. A blank one comes last, so that there is always one.
    """

    faces: dict[int, list[Face]]
    crops: Pixels


def faces_in(photos: Images, crop_sides: Collection[int] = ()) -> Iterator[Found]:
    """Yield the faces of some photos at a time. A square with one of the `crop_sides` is its own face."""
    with reader_errors(), progress_bar("finding faces", len(photos)) as bar:
        for chunk in read_photos(photos, np.arange(len(photos))):
            raw = [x for x in chunk if x.pixels.size and not is_crop(x.pixels, crop_sides)]
            in_raw = dict(zip((x.index for x in raw), _turned_to_fit([x.pixels for x in raw]), strict=True))
            faces: dict[int, list[Face]] = {photo.index: [] for photo in chunk}
            crops = []
            for photo in chunk:
                if in_raw.get(photo.index):
                    pixels = photo.whole(photos)
                    from_left = sorted(in_raw[photo.index], key=lambda face: face.box[0])
                    faces[photo.index] = [_unshrunk(face, photo, pixels) for face in from_left]
                    crops += [smooth_warp(pixels, face.landmarks) for face in faces[photo.index]]
                elif is_crop(photo.pixels, crop_sides):
                    side = len(photo.pixels)
                    faces[photo.index] = [Face(np.array([0, 0, side, side]), TEMPLATE * side / SIDE)]
                    crops.append(photo.pixels)
            yield Found(faces, Pixels([*crops, np.zeros((SIDE, SIDE, 3), np.uint8)]))
            bar.update(len(chunk))


def _turned_to_fit(photos: list[NDArray[np.uint8]]) -> list[list[Face]]:
    """Return each photo's faces. One without a clearly upright face is also tried on its other sides."""
    if not photos:
        return []
    best = shared_finder().sure(photos)
    to_beat = [max(_LEAST_TURNED_SCORE, 1 - (1 - _top_score(faces)) / math.e) for faces in best]
    for turns in (1, 3, 2):
        doubtful = [index for index, faces in enumerate(best) if _top_score(faces) < UPRIGHT_SCORE]
        found = shared_finder().sure([np.rot90(photos[index], turns) for index in doubtful])
        for index, faces in zip(doubtful, found, strict=True):
            if _top_score(faces) > to_beat[index]:
                best[index] = [_turned_back(face, turns, photos[index].shape) for face in faces]
                to_beat[index] = _top_score(faces)
    return best


def _top_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0)


def _turned_back(face: Face, turns: int, shape: tuple[int, ...]) -> Face:
    """Return a face that was found in `np.rot90(photo, turns)`, in the coordinates of the photo."""
    points = np.vstack([face.box.reshape(2, 2), face.landmarks])
    for turn in reversed(range(turns)):
        width_before_turn = shape[1 - turn % 2]
        points = np.column_stack([width_before_turn - 1 - points[:, 1], points[:, 0]])
    return Face(np.sort(points[:2], axis=0).ravel(), points[2:], face.score)


def _unshrunk(face: Face, photo: Photo, whole: NDArray[np.uint8]) -> Face:
    height, width, _ = whole.shape
    box = np.clip(face.box * photo.shrunk_by, 0, [width, height, width, height])
    return Face(box, photo.unshrunk(face.landmarks), face.score)


def refuse_raw_photos(images: Images) -> None:
    """Raise an error unless sampled images are square, with any face where an aligned crop has it."""
    indices = np.unique(np.linspace(0, len(images) - 1, _SAMPLE).astype(int))
    squares = {}
    for index in indices.tolist():
        pixels = images.decode(index)
        height, width, _ = pixels.shape
        if height != width:
            raise InputError(
                f"{images.name(index)}: is {width}x{height}, not an aligned square crop. {_ADVICE}"
            )
        if height >= _LEAST_SIDE:
            side = min(max(height, SIDE), _MOST_CHECKED_SIDE)
            squares[index] = resize(pixels, side, side)
    found = shared_finder().sure(list(squares.values())) if squares else []
    raw = [
        index
        for (index, pixels), faces in zip(squares.items(), found, strict=True)
        if faces and min(_offset(face, len(pixels)) for face in faces) > _MAX_OFFSET
    ]
    if len(raw) > _MAX_RAW_SHARE * len(indices):
        raise InputError(
            f"{images.name(raw[0])}: is a raw photo, not an aligned crop, as are {len(raw)} of the "
            f"{len(indices)} that were looked at. {_ADVICE}"
        )


def _offset(face: Face, side: int) -> float:
    """Return how far aligning this face would move the template's points, on average."""
    transform = similarity(face.landmarks * SIDE / side)
    moved = TEMPLATE @ transform[:, :2].T + transform[:, 2]
    return float(np.linalg.norm(moved - TEMPLATE, axis=1).mean())
