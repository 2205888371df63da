"""What a run measures as it finishes, and keeps for its gate and its report. Imports no TensorFlow."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dbt_tf.evaluation.early_exit import Costs
from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.recipes.gate_scores import DETECTOR, SOFTMAX
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.folder import HOW_TO_RESTORE, RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import read_json, reading_arrays, write_arrays, write_json
from dbt_tf.utils.text import without_absolute_paths

FORMAT = 1  # of each of these files

_SAMPLES = "samples/"

Scores = dict[str, np.ndarray]  # each input's value, by the name of a score in `GATE_SCORES`


class GateScores(NamedTuple):
    """The scores from which a gate's thresholds are set.

    Args:
        by_kind: Those of `real` inputs, of held-out `noise`, and of any tests for shortcuts.
        validated: Whether the real inputs were not trained on. Otherwise they can set no threshold.
    """

    by_kind: dict[str, Scores]
    validated: bool


class Place(TypedDict):
    """A place at which a head was tried: the share of noise that it `stopped`, and the expected `time`."""

    split: int | str
    stopped: float
    time: float


@dataclass(frozen=True)
class Head:
    """The shipped detector as an early exit.

    Args:
        unseen: A linear head's scores on all `real` rows and `noise`, each from a fit without that row.
        made_noise: Whether its noise was made from the training images.
        leans_on: The tests for shortcuts that it failed, as kinds of input in `GateScores`.
    """

    split: int | str
    costs: Costs
    unseen: dict[str, np.ndarray] = field(default_factory=dict)
    tried: list[Place] = field(default_factory=list)
    made_noise: bool = False
    leans_on: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReportData:
    """What only the report shows.

    Args:
        confusions: For each scored split, rows of (class, class given, count).
        mistakes: The `file`, `caption` and `picture` of the most confident ones.
        curves: For each logged name, its [step, value] points.
        samples: Pictures of some training rows, by their kind.
        pictures: For the preset `faces`, lists like `mistakes`, by their titles.
    """

    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)
    confusions: dict[str, list[list[int]]] = field(default_factory=dict)
    mistakes: list[dict[str, str]] = field(default_factory=list)
    curves: dict[str, list[list[float]]] = field(default_factory=dict)
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    pictures: dict[str, list[dict[str, str]]] = field(default_factory=dict)


def own_gate(recipe: Recipe, head: Head | None) -> str:
    """Return the score by which a run accepts or refuses. A head that has learnt a shortcut is never that."""
    if recipe.gate == DETECTOR and head and head.leans_on:
        return "mahalanobis" if recipe.embeds else SOFTMAX  # new people are of no class
    return recipe.gate


def place_of(split: int | str) -> str:
    return split if isinstance(split, str) else f"layer {split}"


def missing(path: Path) -> InputError:
    return InputError(f"{path}: missing. {HOW_TO_RESTORE}")


def write_head(folder: RunFolder, head: Head) -> None:
    unseen = {kind: scores.tolist() for kind, scores in head.unseen.items()}
    write_json(folder.head, FORMAT, vars(head) | {"unseen": unseen})


def read_head(folder: RunFolder) -> Head | None:
    if not folder.head.exists():
        return None
    found = read_json(folder.head, FORMAT, split=int | str, costs=list, unseen=dict, tried=list)
    unseen = {kind: np.array(scores) for kind, scores in found["unseen"].items()}
    flaws = bool(found.get("made_noise")), found.get("leans_on", [])
    return Head(found["split"], Costs(*found["costs"]), unseen, found["tried"], *flaws)


def write_gate(folder: RunFolder, scores: GateScores, gate: str) -> None:
    content = {
        "score": gate,
        "keep": KEEP,
        "threshold": threshold(scores.by_kind["real"][gate], KEEP) if scores.validated else None,
        "validated": scores.validated,
        "probes": {
            kind: {name: x.tolist() for name, x in own.items()} for kind, own in scores.by_kind.items()
        },
    }
    write_json(folder.gate, FORMAT, content)


def read_gate(folder: RunFolder) -> GateScores | None:
    if not folder.gate.exists():
        return None
    found = read_json(folder.gate, FORMAT, probes=dict, validated=bool)
    by_kind = {kind: {name: np.array(x) for name, x in own.items()} for kind, own in found["probes"].items()}
    return GateScores(by_kind, found["validated"])


def read_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return all the arrays in one of a run's files, or None if it is not there."""
    if not path.exists():
        return None
    with reading_arrays(path, FORMAT, HOW_TO_RESTORE) as arrays:
        return {key: arrays[key] for key in arrays if key != "format"}


def write_report_data(folder: RunFolder, data: ReportData) -> None:
    data = replace(data, notes=list(map(without_absolute_paths, data.notes)))
    content = json.dumps({name: value for name, value in vars(data).items() if name != "samples"})
    pictures = {_SAMPLES + kind: rows for kind, rows in data.samples.items()}
    write_arrays(folder.report_data, FORMAT, {"content": np.array(content), **pictures}, compressed=True)


def read_report_data(folder: RunFolder) -> ReportData | None:
    if not folder.report_data.exists():
        return None
    with reading_arrays(folder.report_data, FORMAT, HOW_TO_RESTORE) as arrays:
        samples = {key.removeprefix(_SAMPLES): arrays[key] for key in arrays if key.startswith(_SAMPLES)}
        return ReportData(**json.loads(str(arrays["content"])), samples=samples)
