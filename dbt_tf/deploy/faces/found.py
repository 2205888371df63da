"""Every face in some photos, aligned as `data_prep.align` does."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbt_tf.data.faces.alignment import SIDE, smooth_warp
from dbt_tf.data.formats.images import Images, Pixels
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.deploy.faces.finder import FaceFinder
from dbt_tf.deploy.faces.photos import read_photos
from dbt_tf.utils.progress import Pace, say

_finder = functools.cache(FaceFinder)


class Found(NamedTuple):
    """By the photo's number, `boxes` of left, top, right and bottom; and in that order, their `crops`.

    A blank crop comes last, so that there is always one.
    """

    boxes: dict[int, list[list[int]]]
    crops: Pixels


def faces_in(photos: Images) -> Iterator[Found]:
    """Some photos at a time."""
    pace = Pace(0)
    with reader_errors():
        for chunk in read_photos(photos, np.arange(len(photos))):
            boxes, crops = {}, []
            for photo, faces in zip(chunk, _finder().sure([photo.pixels for photo in chunk]), strict=True):
                pixels = photo.whole(photos) if faces else photo.pixels
                crops += [smooth_warp(pixels, photo.unshrunk(face.landmarks)) for face in faces]
                corners = (np.clip(x.box * photo.shrunk_by, 0, pixels.shape[1::-1] * 2) for x in faces)
                boxes[photo.index] = [box.round().astype(int).tolist() for box in corners]
            yield Found(boxes, Pixels([*crops, np.zeros((SIDE, SIDE, 3), np.uint8)]))
            if pace.line_due(seconds=10):
                say(f"  finding faces, {pace.time_left(chunk[-1].index + 1, len(photos))} left")
