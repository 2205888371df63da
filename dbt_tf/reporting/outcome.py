"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.errors import InputError
from dbt_tf.files import reading_arrays, replacing
from dbt_tf.reporting.statistics import Score
from dbt_tf.scoring.gate import Readings, read_probes
from dbt_tf.scoring.run import AGAIN, Evaluation, Run
from dbt_tf.training.recipe import Recipe

FORMAT = 1
_SAMPLES = "samples/"


@dataclass(frozen=True)
class Outcome:
    """`probes`, `confusions`, `notes` and `samples` come from the `Task` methods of those names."""

    title: str
    recipe: Recipe
    class_names: list[str]
    scores: dict[str, Score]
    warnings: list[str]
    seconds: float
    probes: dict[str, Readings]
    evaluations: dict[str, Evaluation]
    samples: dict[str, np.ndarray]
    counts: dict[str, int]
    notes: list[str]
    confusions: dict[str, list[list[int]]]
    curves: dict[str, list[list[float]]]

    @property
    def headlines(self) -> list[str]:
        """The names of the model's own scores, with those on validation data first."""
        names = [name for name, score in self.scores.items() if score.interval]
        own = [name for name in names if not name.startswith("detector/")]
        return sorted(own, key=lambda name: not name.startswith("validation/"))


def write_report_data(path: Path, content: dict[str, Any], samples: dict[str, np.ndarray]) -> None:
    pictures: dict[str, Any] = {_SAMPLES + name: rows for name, rows in samples.items()}
    with replacing(path) as draft:
        np.savez_compressed(draft, format=FORMAT, content=json.dumps(content), **pictures)


def read_outcome(path: Path) -> Outcome:
    run = Run(path)
    if missing := [file for file in (run.folder.report_data, run.folder.gate) if not file.exists()]:
        raise InputError(f"{missing[0]}: missing. {AGAIN}")
    with reading_arrays(run.folder.report_data, FORMAT, AGAIN) as arrays:
        content = json.loads(str(arrays["content"]))
        samples = {key.removeprefix(_SAMPLES): arrays[key] for key in arrays if key.startswith(_SAMPLES)}
    intervals = {name: (low, high) for name, (low, high) in run.results["intervals"].items()}
    return Outcome(
        title=run.description["experiment"],
        recipe=run.recipe,
        class_names=run.description["class_names"],
        scores={name: Score(value, intervals.get(name)) for name, value in run.results["metrics"].items()},
        warnings=run.results["warnings"],
        seconds=run.results["training_seconds"],
        probes=read_probes(run),
        evaluations=run.evaluations(),
        samples=samples,
        **{key: content[key] for key in ("counts", "notes", "confusions", "curves")},
    )
