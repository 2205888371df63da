"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbt_tf.evaluation.statistics import Score
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.finished import Evaluation, Run
from dbt_tf.runs.measurements import Probes, read_gate, read_report_data


@dataclass(frozen=True)
class Outcome:
    """`probes`, `confusions`, `notes` and `samples` come from the `Task` methods of those names."""

    title: str
    recipe: Recipe
    class_names: list[str]
    scores: dict[str, Score]
    warnings: list[str]
    seconds: float
    probes: Probes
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


def read_outcome(path: Path) -> Outcome:
    run = Run(path)
    content = read_report_data(run.folder)
    intervals = {name: (low, high) for name, (low, high) in run.results["intervals"].items()}
    return Outcome(
        title=run.description["experiment"],
        recipe=run.recipe,
        class_names=run.description["class_names"],
        scores={name: Score(value, intervals.get(name)) for name, value in run.results["metrics"].items()},
        warnings=run.results["warnings"],
        seconds=run.results["training_seconds"],
        probes=read_gate(run.folder)[0],
        evaluations=run.evaluations(),
        **{key: content[key] for key in ("samples", "counts", "notes", "confusions", "curves")},
    )
