"""The preset `faces` on SFace, from raw photos, with people and kinds of animal held out.

Forty people are enrolled from three frontal photos each. There are two runs. Each has half of the kinds of
animal as its noise, and meets the false faces of the other half.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import dbt_tf
from benchmarks.bench import SFACE, Bench, Figures, Row, counted, files_in, read_photo, resized

Photo = NDArray[np.uint8]

_KNOWN_PEOPLE = 40
_SMALL_WIDTH = 36
_NOBODY = (None, "unknown")  # the `person` of a row that has no name


@dataclass(frozen=True)
class _Half:
    """A model, and the photos with a false face of the kinds of animal that its noise lacks."""

    model: dbt_tf.GatedModel
    unseen: list[Path]


def faces(bench: Bench) -> Figures:
    people, halves = bench.classes("portraits"), _halves(bench, _KNOWN_PEOPLE)
    model = halves[0].model
    frontal = files_in(people[:_KNOWN_PEOPLE], "frontal_0[456]*") + files_in(
        people[_KNOWN_PEOPLE:], "frontal*"
    )
    profiles = files_in(people, "profile*")
    photos, profile_photos = [read_photo(file) for file in frontal], [read_photo(file) for file in profiles]
    rows = _largest_faces(model, photos)
    yield from _naming("frontal", model, frontal, rows)
    yield from _naming("profile", model, profiles, _largest_faces(model, profile_photos))
    widths = [_width(row) or photo.shape[1] for row, photo in zip(rows, photos, strict=True)]
    degraded = {
        f"{_SMALL_WIDTH} pixels wide": list(map(_shrunk, photos, widths)),
        "grey": list(map(_grey, photos)),
        "blurred": list(map(_blurred, photos, widths)),
        "on their side": [np.rot90(photo, 3 if number % 2 else 1) for number, photo in enumerate(photos)],
    }
    for title, changed in degraded.items():
        yield from _naming(title, model, frontal, _largest_faces(model, changed))

    lfw = model.evaluate(labelled=bench.samples / "lfw_photos/images")
    yield "LFW's photos: kept by the gate", f"{lfw['labelled/accepted']:.1%}"
    yield "LFW's photos: named", f"{lfw['labelled/strangers_named']:.1%}"

    yield f"{_KNOWN_PEOPLE} people: false faces refused", _false_faces_refused(halves)
    of_two = _halves(bench, people=2)
    yield "2 people: false faces refused", _false_faces_refused(of_two)
    yield "2 people: profiles kept", _kept(_largest_faces(of_two[0].model, profile_photos))

    gateless = _recogniser(bench, "recogniser-without-noise", _KNOWN_PEOPLE, noise=[])
    false_faces = [row for row in gateless.predict(bench.samples / "false_faces") if row["faces"]]
    yield "without noise: false faces named", counted([row["person"] not in _NOBODY for row in false_faces])


def _naming(title: str, model: dbt_tf.GatedModel, files: Sequence[Path], rows: Sequence[Row]) -> Figures:
    known_named, strangers_named = [], []
    for file, row in zip(files, rows, strict=True):
        if file.parent.name in model.people:
            known_named.append(row["person"] == file.parent.name)
        else:
            strangers_named.append(row["person"] not in _NOBODY)
    yield f"{title}: a face is found", counted([row["faces"] > 0 for row in rows])
    yield f"{title}: kept by the gate", _kept(rows)
    yield f"{title}: known people named", counted(known_named)
    yield f"{title}: strangers named", counted(strangers_named)


def _kept(rows: Sequence[Row]) -> str:
    return counted([row["accepted"] for row in rows if row["faces"]])


def _false_faces_refused(halves: Sequence[_Half]) -> str:
    rows = [row for half in halves for row in half.model.predict(half.unseen)]
    return counted([not row["accepted"] for row in rows if row["faces"]])


def _halves(bench: Bench, people: int) -> list[_Half]:
    halves, false_faces = [], bench.classes("false_faces")
    for number in (0, 1):
        species = bench.classes("animal_faces")[number::2]
        names = {folder.name for folder in species}
        seen = [folder for folder in false_faces if folder.name in names]
        unseen = [folder for folder in false_faces if folder.name not in names]
        model = _recogniser(bench, f"recogniser-{people}-{number}", people, noise=species + seen)
        halves.append(_Half(model, files_in(unseen)))
    return halves


def _recogniser(bench: Bench, name: str, people: int, noise: list[Path]) -> dbt_tf.GatedModel:
    run = bench.out / name
    if not (run / "results.json").exists():
        photos = files_in(bench.classes("portraits")[:people], "frontal_0[123]*")
        folder = bench.copy(f"people-{people}", photos)
        dbt_tf.train(folder, run, preset="faces", backbone=bench.samples / SFACE, noise=noise)
    return dbt_tf.load(run)


def _largest_faces(model: dbt_tf.GatedModel, photos: list[Photo]) -> list[Row]:
    """Return the row of each photo's largest face."""
    rows_by_photo: dict[object, list[Row]] = {}
    for row in model.predict(photos, find_faces=True):
        rows_by_photo.setdefault(row["file"], []).append(row)
    return [max(rows, key=_width) for rows in rows_by_photo.values()]


def _width(row: Row) -> float:
    if not row["box"]:
        return 0
    left, _, right, _ = row["box"]
    return right - left


def _shrunk(photo: Photo, face_width: float) -> Photo:
    height, width = (round(side * _SMALL_WIDTH / face_width) for side in photo.shape[:2])
    return resized(photo, height, width)


def _blurred(photo: Photo, face_width: float) -> Photo:
    return np.asarray(cv2.GaussianBlur(photo, (0, 0), face_width / 40), np.uint8)


def _grey(photo: Photo) -> Photo:
    return np.asarray(cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8)
