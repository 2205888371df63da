"""Turns a network's answers into the rows that `predict` returns."""

from collections.abc import Callable, Iterator

import numpy as np

from dbt_tf.data.faces.alignment import SIDE
from dbt_tf.data.formats.images import Images
from dbt_tf.deploy.faces.found import faces_in
from dbt_tf.reporting.records import Value
from dbt_tf.utils.progress import warn

Row = dict[str, Value]

_DECIMALS = 6


def rows_of(
    answers: dict[str, np.ndarray], class_names: list[str], exit_place: str, people: dict[str, list] | None
) -> list[Row]:
    """Return a row for each input, from `Network.answers`.

    Args:
        exit_place: The name of the layer at which a row stops early.
        people: The columns that a gallery gave, if there is one.
    """
    columns: dict[str, list] = dict(people or {})
    if "probabilities" in answers:
        columns["label"] = [class_names[index] for index in answers["probabilities"].argmax(axis=1)]
        columns["confidence"] = rounded(answers["probabilities"].max(axis=1))
    if "in_domain_score" in answers:
        columns["in_domain_score"] = rounded(answers["in_domain_score"])
    if "accepted" in answers:
        columns["accepted"] = answers["accepted"].tolist()
    if "passed" in answers:
        columns["stopped_at"] = [None] * len(answers["passed"])
    if "embedding" in answers:
        columns["embedding"] = rounded(answers["embedding"])
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    for index in np.flatnonzero(~answers["passed"]) if "passed" in answers else ():
        rows[index] = _refused(rows[index]) | {"stopped_at": exit_place}
    return rows


def rows_by_face(photos: Images, rows_for: Callable[[Images], list[Row]]) -> Iterator[Row]:
    """Yield a row for each face in the photos. A photo without one gets a row with the same columns."""
    for found in faces_in(photos):
        answers = rows_for(found.crops)
        rows = iter(answers)
        for photo, boxes in found.boxes.items():
            start: Row = {"file": photos.name(photo), "faces": len(boxes)}
            for box in boxes:
                yield {**start, "box": box, **next(rows)}
            if not boxes:
                yield {**start, "box": None, **_refused(answers[0])}


def warn_if_unaligned(faces: Images) -> None:
    height, width, _ = faces.decode(0).shape
    if (height, width) != (SIDE, SIDE):
        warn(
            f"{faces.name(0)} is {width}x{height}, but a face run expects aligned {SIDE}x{SIDE} crops. For "
            "ordinary photos, add --find-faces"
        )


def rounded(values: np.ndarray) -> list:
    return np.round(values.astype(float), _DECIMALS).tolist()


def _refused(row: Row) -> Row:
    """Return a row with the same columns and no answer."""
    return {name: False if name == "accepted" else None for name in row}
