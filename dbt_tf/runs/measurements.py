"""What a run keeps beside its weights: its gate, its report's data, later evaluations, and features.

It imports no TensorFlow.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from dbt_tf.evaluation.gate import KEEP, Costs, threshold
from dbt_tf.runs.folder import HOW_TO_RESTORE, RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import warn
from dbt_tf.utils.storage import read_json, reading_arrays, write_arrays, write_json
from dbt_tf.utils.text import without_absolute_paths

FORMAT = 1  # of each of these files

_SAMPLES = "samples/"

EVENTS = "events"  # a kind of probe: real clips, cut as events are

Named = dict[str, np.ndarray]  # arrays by their names, such as each input's value of each gate score

OUTSIDE = "outside"  # the name of the gate's evaluation
WEIGHTED_MEAN, PLAIN_MEAN = "weighted_mean", "plain_mean"  # what the names of their scores start with
REAL_ACCEPTED, NOISE_ACCEPTED = "real/accepted", "noise/accepted"  # of a run's own held-out inputs
# Words in the warnings that void a comparison's verdict. Stored runs hold them, so they must not change.
COLLAPSED, OVERFLOWED = "Training has collapsed", "the gradient overflowed float16"
IDLE_DETECTOR = "The detector does not tell held-out noise from real inputs"


class GateScores(NamedTuple):
    """The scores from which a gate's thresholds are set.

    Args:
        by_kind: Those of `real` inputs, of held-out `noise`, and of any tests for shortcuts.
        validated: Whether the real inputs were not trained on. Otherwise they can set no threshold.
    """

    by_kind: dict[str, Named]
    validated: bool


class Place(TypedDict):
    """A place at which a head was tried: the share of noise that it `stopped`, and the expected `time`."""

    split: int | str
    stopped: float
    time: float


@dataclass(frozen=True)
class Head:
    """The final detector as an early exit.

    Args:
        unseen: A linear head's scores on all `real` rows and `noise`, each from a fit without that row.
        made_noise: Whether its noise was generated, or made from the training images.
        leans_on: The tests for shortcuts that it failed, as kinds of input in `GateScores`.
        on_places: Whether it is part of the backbone, where it scores each place and weights the mean.
        knows_gaps: Whether such a head learnt labelled stretches in their scenes, against the gaps.
        made_scenes: Whether it learnt clips in scenes that were made of them and the noise.
    """

    split: int | str
    costs: Costs
    unseen: dict[str, np.ndarray] = field(default_factory=dict)
    tried: list[Place] = field(default_factory=list)
    made_noise: bool = False
    leans_on: list[str] = field(default_factory=list)
    on_places: bool = False
    knows_gaps: bool = False
    made_scenes: bool = False

    @property
    def knows_background(self) -> bool:
        """False if its only noise was scrambled images."""
        return self.on_places or not self.made_noise

    @property
    def least_threshold(self) -> float:
        """The faintest calls in a field recording score as its gaps do. To keep them is to accept it all."""
        return 0.0 if self.knows_gaps else -np.inf


@dataclass(frozen=True)
class ReportData:
    """What only the report shows.

    Args:
        confusions: For each scored split, rows of (class, class given, count).
        mistakes: The `file`, `caption` and `picture` of the most confident ones.
        curves: For each logged name, its [step, value] points.
        samples: Pictures of some training rows, by their kind.
        pictures: Further lists like `mistakes`, by their titles.
    """

    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)
    confusions: dict[str, list[list[int]]] = field(default_factory=dict)
    mistakes: list[dict[str, str]] = field(default_factory=list)
    curves: dict[str, list[list[float]]] = field(default_factory=dict)
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    pictures: dict[str, list[dict[str, str]]] = field(default_factory=dict)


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
    names = ("made_noise", "leans_on", "on_places", "knows_gaps", "made_scenes")
    marks = {name: found[name] for name in names if name in found}
    return Head(found["split"], Costs(*found["costs"]), unseen, found["tried"], **marks)


def write_gate(folder: RunFolder, scores: GateScores, gate: str, fixed_threshold: float | None) -> None:
    content = {
        "score": gate,
        "keep": KEEP,
        "threshold": threshold(scores.by_kind["real"][gate], KEEP) if scores.validated else fixed_threshold,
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


def read_arrays(path: Path, remedy: str = HOW_TO_RESTORE) -> dict[str, np.ndarray] | None:
    """Return all the arrays in one of a run's files, or None if it is not there."""
    if not path.exists():
        return None
    with reading_arrays(path, FORMAT, remedy) as arrays:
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


@dataclass(frozen=True)
class Evaluation:
    """Scores on data that came after the run.

    Args:
        notes: Intervals and remarks, for the metrics of the same names.
        details: Lists for the report, most with an entry for each input.
        title: What was scored, where the metrics' names leave that open.
    """

    metrics: dict[str, float]
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, list[Any]] = field(default_factory=dict)
    title: str = ""


def write_evaluation(path: Path, evaluation: Evaluation, mark: list[object]) -> None:
    """Store an evaluation with the `mark` of the weights that it is of."""
    warnings = list(map(without_absolute_paths, evaluation.details.get("warnings", ())))
    details = evaluation.details | ({"warnings": warnings} if warnings else {})
    shared = replace(evaluation, details=details, title=without_absolute_paths(evaluation.title))
    write_if_possible(path, lambda: write_json(path, FORMAT, {"run": mark, **asdict(shared)}))


def read_evaluation(path: Path, marks: list[list[object]]) -> Evaluation | None:
    """Return a stored evaluation, unless it is of other weights than those with these `marks`."""
    content = read_json(path, FORMAT, run=list, metrics=dict, notes=dict, details=dict)
    if content["run"] not in marks:
        return None
    return Evaluation(content["metrics"], content["notes"], content["details"], content.get("title", ""))


def read_gallery(path: Path) -> Named | None:
    return read_arrays(path, "Delete it, and give the photos again")


def kept_features(folder: RunFolder, fingerprint: str, compute: Callable[[], Named]) -> Named:
    """Return a backbone's outputs for some inputs: from the folder, or else computed and kept there."""
    path = folder.features / f"{fingerprint}.npz"
    if (kept := read_arrays(path, "Delete it, and run the command again")) is not None:
        return kept
    computed = compute()
    keep_arrays(path, computed)
    return computed


def keep_arrays(path: Path, arrays: Named) -> None:
    write_if_possible(path, lambda: write_arrays(path, FORMAT, arrays))


def write_if_possible(path: Path, write: Callable[[], object]) -> None:
    """Write a result that can be computed again. If the folder is read-only or full, say so and go on."""
    try:
        path.parent.mkdir(exist_ok=True)
        write()
    except OSError as error:
        warn(f"{path}: cannot be written ({error.strerror}), so this result is not kept")
