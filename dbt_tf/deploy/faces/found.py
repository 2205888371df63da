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
from dbt_tf.utils.progress import progress_bar

_finder = functools.cache(FaceFinder)


class Found(NamedTuple):
    """The faces in some photos.

    Args:
        boxes: By the photo's number, the left, top, right and bottom of each face.
        crops: The aligned faces in that order. A blank one comes last, so that there is always one.
    """

    boxes: dict[int, list[list[int]]]
    crops: Pixels


def faces_in(photos: Images) -> Iterator[Found]:
    """Yield the faces of some photos at a time."""
    with reader_errors(), progress_bar("finding faces", len(photos)) as bar:
        for chunk in read_photos(photos, np.arange(len(photos))):
            boxes, crops = {}, []
            for photo, faces in zip(chunk, _finder().sure([photo.pixels for photo in chunk]), strict=True):
                pixels = photo.whole(photos) if faces else photo.pixels
                height, width, _ = pixels.shape
                crops += [smooth_warp(pixels, photo.unshrunk(face.landmarks)) for face in faces]
                corners = (np.clip(x.box * photo.shrunk_by, 0, [width, height, width, height]) for x in faces)
                boxes[photo.index] = [box.round().astype(int).tolist() for box in corners]
            yield Found(boxes, Pixels([*crops, np.zeros((SIDE, SIDE, 3), np.uint8)]))
            bar.update(len(chunk))
