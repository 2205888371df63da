"""Turns photos into aligned faces, on several threads. Each photo is decoded once."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, Pixels
from dbt_tf.data.screening import notes_on
from dbt_tf.faces.alignment import SIDE, TEMPLATE, is_crop, smooth_warp
from dbt_tf.faces.finding import Face, Finder
from dbt_tf.faces.yunet import YuNet
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, with_progress
from dbt_tf.utils.threads import in_threads

_CROPS_AT_ONCE = 128
_MOST_KEPT_BYTES = 32 << 20


@functools.lru_cache(4)
def finder_of(yunet: bytes | None) -> Finder:
    """Return the finder of a model that carries this file of YuNet, or none."""
    if yunet is not None:
        return YuNet(yunet)
    start_tensorflow()  # even if the model itself needs none
    from dbt_tf.faces.mtcnn_finder import Mtcnn

    return Mtcnn()


class Seen(NamedTuple):
    """One photo's faces from left to right, each with its aligned crop.

    Args:
        pixels: The photo, if it was to be kept.
        problem: Why it could not be read, with its name.
    """

    faces: list[Face]
    crops: list[NDArray[np.uint8]]
    pixels: NDArray[np.uint8] | None = None
    problem: str = ""


@dataclass(frozen=True)
class Searcher:
    """A square with one of the `crop_sides` is its own face, and the `finder` searches any other image."""

    yunet: bytes | None
    crop_sides: Collection[int] = ()

    @property
    def finder(self) -> Finder:
        return finder_of(self.yunet)

    def look_at(self, pixels: NDArray[np.uint8]) -> Seen:
        if is_crop(pixels, self.crop_sides):
            side = len(pixels)
            return Seen([Face(np.array([0, 0, side, side]), TEMPLATE * side / SIDE)], [pixels])
        faces = self.finder(pixels)
        return Seen(faces, [smooth_warp(pixels, face.landmarks) for face in faces])

    def each(self, photos: Images, keeps_pixels: bool = False) -> Iterator[Seen]:
        """Yield what is seen in each photo, and then say what was decided in reading them."""
        remarks = {}

        def look(index: int) -> Seen:
            if problem := photos.problem(index):
                return Seen([], [], problem=f"{photos.name(index)}: {problem}")
            try:
                pixels, remark = photos.decode_with_remark(index)
            except InputError as error:
                return Seen([], [], problem=str(error))
            if remark:
                remarks[photos.name(index)] = remark
            return self.look_at(pixels)._replace(pixels=pixels if keeps_pixels else None)

        yield from with_progress(in_threads(look, range(len(photos))), len(photos), "finding faces")
        for note in notes_on(dict(sorted(remarks.items()))):
            say(note)


def in_batches(photos: Iterable[Seen]) -> Iterator[tuple[list[Seen], Pixels]]:
    """Yield some photos at a time, with all their crops. If they have none, a blank one stands in."""
    batch, crops, size = list[Seen](), list[NDArray[np.uint8]](), 0
    for photo in photos:
        batch.append(photo)
        crops += photo.crops
        size += 0 if photo.pixels is None else photo.pixels.nbytes
        if max(len(batch), len(crops)) >= _CROPS_AT_ONCE or size >= _MOST_KEPT_BYTES:
            yield batch, _or_blank(crops)
            batch, crops, size = [], [], 0
    if batch:
        yield batch, _or_blank(crops)


def _or_blank(crops: list[NDArray[np.uint8]]) -> Pixels:
    return Pixels(crops or [np.zeros((SIDE, SIDE, 3), np.uint8)])
