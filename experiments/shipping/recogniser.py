"""The preset `faces` on SFace, from raw photos, with people and kinds of animal held out.

Forty people are enrolled from three frontal photos each. There are two runs. Each has half of the kinds of
animal as its noise, and meets the false faces of the other half.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from dbt_tf.runs.finished import Run

import dbt_tf
from dbt_tf.data.formats.images import ImageFiles, Images, Pixels, resize
from dbt_tf.deploy.model import GatedModel
from dbt_tf.deploy.prediction import Row
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.evaluation.statistics import share
from dbt_tf.faces.finding import faces_in
from dbt_tf.faces.gallery import UNKNOWN
from dbt_tf.faces.matching import search
from dbt_tf.gating.network import Network
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.trained import Trained
from experiments.pretrained.trials import Trials
from experiments.shipping.exits import Figures

SFACE = "models/face_recognition_sface_2021dec.onnx"

_KNOWN = 40
_SMALL_WIDTH = 36
_REFUSED_BY_NORM = 0.97  # of the noise's false faces


class _Half(NamedTuple):
    """A run, the photos with a false face in its noise, and those of the other kinds."""

    run: Path
    seen: list[Path]
    unseen: list[Path]


def recogniser(trials: Trials) -> Figures:
    people, halves = trials.classes("portraits"), _halves(trials, _KNOWN)
    known, strangers = _photos(people[:_KNOWN], "frontal_0[456]*"), _photos(people[_KNOWN:], "frontal*")
    frontal, profile = [*known, *strangers], _photos(people, "profile*")
    first = dbt_tf.load(halves[0].run)
    plain = _subjects(first, _pixels(frontal))
    kinds = {
        "frontal": (frontal, _pixels(frontal)),
        "profile": (profile, _pixels(profile)),
        f"{_SMALL_WIDTH} pixels wide": (frontal, list(map(_shrunk, _pixels(frontal), plain))),
        "grey": (frontal, list(map(_grey, _pixels(frontal)))),
        "blurred": (frontal, list(map(_blurred, _pixels(frontal), plain))),
        "on its side": (frontal, [np.rot90(x, 1 + 2 * (n % 2)) for n, x in enumerate(_pixels(frontal))]),
    }
    for kind, (files, pixels) in kinds.items():
        rows = plain if kind == "frontal" else _subjects(first, pixels)
        is_known = np.array([file.parent in people[:_KNOWN] for file in files])
        given, own = np.array([row["person"] or UNKNOWN for row in rows]), [x.parent.name for x in files]
        yield f"{kind}: a face is found", _share([bool(row["faces"]) for row in rows])
        yield f"{kind}: kept by the gate", _share([bool(row["accepted"]) for row in rows if row["faces"]])
        yield f"{kind}: known people named", _share((given == own)[is_known])
        yield f"{kind}: strangers named", _share((given != UNKNOWN)[~is_known])

    lfw = first.evaluate(labelled=trials.samples / "lfw_photos/images")
    yield "LFW's 1,000 photos: kept by the gate", f"{lfw['labelled/accepted']:.1%}"
    yield "LFW's 1,000 photos: named", f"{lfw['labelled/strangers_named']:.1%}"

    for count in (_KNOWN, 2):
        models = [(dbt_tf.load(half.run), half.unseen) for half in _halves(trials, count)]
        false = [row for model, photos in models for row in model.predict(photos) if row["faces"]]
        rows = _subjects(models[count == _KNOWN][0], _pixels(profile))  # for 40, the run not seen above
        yield f"{count} people: false faces refused", _share([not row["accepted"] for row in false])
        yield f"{count} people: profiles kept", _share([bool(x["accepted"]) for x in rows if x["faces"]])
    gateless = dbt_tf.load(_trained(trials, "gateless", _KNOWN, []))
    false = [row for row in gateless.predict(trials.samples / "false_faces") if row["faces"]]
    yield "without --noise: false faces named", _share([row["person"] != UNKNOWN for row in false])


def table2(trials: Trials) -> Figures:
    """Measure rank-1 with false faces among the gallery, which has one photo of each of 60 people.

    A gate takes what it refuses out of the gallery, and a query that it refuses is a miss.
    """
    people = trials.classes("portraits")
    enrolled = _photos(people, "frontal_01*")
    queries = {"frontal": _photos(people, "frontal_0[456]*"), "profile": _photos(people, "profile*")}
    results: dict[str, list[bool]] = {}
    for half in _halves(trials, _KNOWN):
        network = Network.of(Trained.read(Run(half.run)), [DETECTOR])
        measure = functools.partial(_measured, network)
        gallery, animals = measure(enrolled), measure(half.unseen)
        least_norm = np.quantile(measure(half.seen)["norm"], _REFUSED_BY_NORM)
        gates: dict[str, Callable[[dict[str, np.ndarray]], np.ndarray]] = {
            "no gate": lambda x: np.ones(len(x["norm"]), bool),
            "DBT's head": lambda x: x[DETECTOR] >= 0,
            "the norm": lambda x, least=least_norm: x["norm"] >= least,  # type: ignore[misc]
        }
        for (pose, files), side in ((x, side) for x in queries.items() for side in (112, 48, 24)):
            asked = measure(files, side)
            for name, keeps in gates.items():
                others = np.vstack([animals["unit"][keeps(animals)], np.zeros_like(animals["unit"][:1])])
                found = search(asked["unit"], asked["person"], gallery["unit"], gallery["person"], others)
                if name == "no gate":
                    results.setdefault(f"{pose}, crops of {side}: no animals", []).extend(found.right)
                results.setdefault(f"{pose}, crops of {side}: {name}", []).extend(found.hits & keeps(asked))
    yield from (
        (figure, f"{np.mean(hits):.1%} of {len(hits) // 2} queries") for figure, hits in results.items()
    )


def _measured(network: Network, files: Sequence[Path], side: int = 112) -> dict[str, np.ndarray]:
    """Return what the network gives for each photo's largest face, with its crop shrunk to `side` first."""
    people, crops = _largest_faces(tuple(files))
    found = network.measure(Pixels([resize(crop, side, side) for crop in crops]), "outputs", DETECTOR)
    outputs = found.pop("outputs")
    return found | {
        "unit": unit(outputs),
        "norm": np.linalg.norm(outputs, axis=1),
        "person": np.array(people),
    }


@functools.cache
def _largest_faces(files: tuple[Path, ...]) -> tuple[list[str], list[np.ndarray]]:
    people, largest = [], []
    for found in faces_in(_images(files)):
        crops = iter(found.crops.arrays)
        for photo, faces in found.faces.items():
            if own := [(face.area, next(crops)) for face in faces]:
                people.append(files[photo].parent.name)
                largest.append(max(own, key=lambda face: face[0])[1])
    return people, largest


def _halves(trials: Trials, people: int) -> list[_Half]:
    kinds, halves = [folder.name for folder in trials.classes("animal_faces")], []
    for number in (0, 1):
        false_faces = trials.classes("false_faces")
        seen = [folder for folder in false_faces if folder.name in kinds[number::2]]
        noise = [*trials.classes("animal_faces")[number::2], *seen]
        unseen = [folder for folder in false_faces if folder not in seen]
        run = _trained(trials, f"recogniser-{people}-{number}", people, noise)
        halves.append(_Half(run, _photos(seen, "*"), _photos(unseen, "*")))
    return halves


def _trained(trials: Trials, name: str, count: int, noise: list[Path]) -> Path:
    people, run = trials.out / f"people-{count}", trials.out / name
    if not (run / "results.json").exists():
        for photo in _photos(trials.classes("portraits")[:count], "frontal_0[123]*"):
            (people / photo.parent.name).mkdir(parents=True, exist_ok=True)
            (people / photo.parent.name / photo.name).write_bytes(photo.read_bytes())
        dbt_tf.train(people, run, preset="faces", backbone=trials.samples / SFACE, noise=noise)
    return run


def _subjects(model: GatedModel, photos: list[np.ndarray]) -> list[Row]:
    """Return the row of each photo's largest face."""
    rows = model.predict(photos, find_faces=True)
    largest = {row["file"]: row for row in sorted(rows, key=_width)}
    return [largest[f"array {number}"] for number in range(len(photos))]


def _width(row: Row) -> float:
    return row["box"][2] - row["box"][0] if isinstance(row["box"], list) else 0


def _shrunk(photo: np.ndarray, row: Row) -> np.ndarray:
    height, width = (round(side * _SMALL_WIDTH / (_width(row) or photo.shape[1])) for side in photo.shape[:2])
    return resize(photo, height, width)


def _blurred(photo: np.ndarray, row: Row) -> np.ndarray:
    return cv2.GaussianBlur(photo, (0, 0), (_width(row) or photo.shape[1]) / 40)


def _grey(photo: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _photos(folders: Sequence[Path], pattern: str) -> list[Path]:
    return [photo for folder in folders for photo in sorted(folder.glob(pattern))]


def _images(files: Sequence[Path]) -> Images:
    return ImageFiles(Path(), list(map(str, files)))


def _pixels(files: Sequence[Path]) -> list[np.ndarray]:
    return list(map(_images(files).decode, range(len(files))))


def _share(hits: Sequence[bool] | np.ndarray) -> str:
    values = np.array(hits)
    low, high = share(values).interval or (0, 1)
    return f"{values.sum():,} of {len(values):,}: {values.mean():.1%} ({low:.1%} to {high:.1%})"
