"""Tells aligned crops from raw photos, by where MTCNN finds their faces."""

import numpy as np

from dbt_tf.data.formats.images import Images, resize
from dbt_tf.faces.alignment import SIDE, TEMPLATE, similarity
from dbt_tf.faces.finding import Face
from dbt_tf.faces.mtcnn_finder import shared_finder
from dbt_tf.utils.errors import InputError

_SAMPLE = 32
_LEAST_SIDE = 32  # a smaller image is too coarse to judge
_MOST_CHECKED_SIDE = 320
_MAX_OFFSET = 6  # in pixels of the template
_MAX_RAW_SHARE = 0.25  # MTCNN misplaces some faces, above all profiles
_ADVICE = "Make aligned crops with python -m data_prep.align"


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
