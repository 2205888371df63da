"""Draws a photo's faces: a box around each, and each name where it hides no other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dbt_tf.deploy.prediction import Row
from dbt_tf.events.drawings import write_drawing
from dbt_tf.faces.matching import UNKNOWN
from dbt_tf.reporting.fonts import font_for
from dbt_tf.utils.text import printable

_NAMED, _UNKNOWN, _REFUSED = "#00795a", "#b45000", "#999999"
_LEAST_SIZE, _SIZES_IN_A_FACE, _SIZES_IN_A_PHOTO = 11, 5, 120  # of the letters
_MOST_ROWS_AWAY = 6


def draw_faces(pixels: NDArray[np.uint8], rows: Sequence[Row], path: Path) -> None:
    """Write a photo with the faces in its `rows`, as `predict` gave them."""
    image, faces = Image.fromarray(pixels), [row for row in rows if row["box"]]
    pen, boxes = ImageDraw.Draw(image), [np.array(row["box"]) for row in faces]
    names = {}
    for number, (row, box) in enumerate(zip(faces, boxes, strict=True)):
        colour = _REFUSED if row.get("accepted") is False else _UNKNOWN
        if row.get("person") not in (None, UNKNOWN):
            names[number], colour = printable(str(row["person"])), _NAMED
        pen.rectangle(box.tolist(), outline=colour, width=max(2, _letter_size(box, image.size) // 8))
    for number, name in names.items():
        size = _letter_size(box := boxes[number], image.size)
        font = ImageFont.truetype(font_for(name), size)
        label = place_for(box, (pen.textlength(name, font) + size / 2, 1.4 * size), boxes, image.size)
        middle = (label[:2] + label[2:]) / 2
        start, end = middle.clip(box[:2], box[2:]), middle
        pen.line([*start.tolist(), *end.tolist()], _NAMED, max(1, size // 10))
        pen.rectangle(label.tolist(), fill=_NAMED)
        pen.text(tuple(middle), name, "white", font, anchor="mm")
        boxes.append(label)
    write_drawing(image, path)


def place_for(
    box: np.ndarray, size: tuple[float, float], taken: Sequence[np.ndarray], photo: tuple[int, int]
) -> np.ndarray:
    """Return the box of a label: the nearest one below or above its face that covers least of the `taken`."""
    width, height = size
    lefts = ((box[0] + box[2] - width) / 2, box[0], box[2] - width)
    tops = [y for n in range(_MOST_ROWS_AWAY) for y in (box[3] + n * height, box[1] - (n + 1) * height)]
    corners = np.clip([(x, y) for y in tops for x in lefts], 0, np.maximum(np.subtract(photo, size), 0))
    labels, others = np.hstack([corners, corners + size])[:, None], np.array(taken)
    sides = np.minimum(labels[..., 2:], others[:, 2:]) - np.maximum(labels[..., :2], others[:, :2])
    return labels[sides.clip(0).prod(axis=2).sum(axis=1).round().argmin(), 0]


def _letter_size(box: np.ndarray, photo: tuple[int, int]) -> int:
    """Letters follow the face, but stay legible where the whole photo is on a screen."""
    return int(max(_LEAST_SIZE, (box[2] - box[0]) // _SIZES_IN_A_FACE, max(photo) // _SIZES_IN_A_PHOTO))
