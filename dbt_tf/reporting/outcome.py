"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

import functools
from pathlib import Path

from dbt_tf.evaluation.statistics import Score
from dbt_tf.runs.finished import OUTSIDE, Evaluation, Run
from dbt_tf.runs.measurements import read_gate, read_report_data


class Outcome(Run):
    """`probes`, `confusions`, `notes`, `counts` and `samples` come from the `Task` methods of those names."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        content, intervals = read_report_data(self.folder), self.results["intervals"]
        self.counts, self.notes, self.samples = content["counts"], content["notes"], content["samples"]
        self.confusions, self.curves = content["confusions"], content["curves"]
        self.mistakes = content.get("mistakes", [])
        self.probes = read_gate(self.folder)[0]
        self.scores = {
            name: Score(value, intervals.get(name)) for name, value in self.results["metrics"].items()
        }
        self.warnings, self.seconds = self.results["warnings"], self.results["training_seconds"]

    @functools.cached_property
    def outside(self) -> list[Evaluation]:
        """The gate's tests. Of those on the same data, the latest."""
        tests = (x for key, x in self.evaluations().items() if key.startswith(f"{OUTSIDE}-"))
        return list({evaluation.title: evaluation for evaluation in tests}.values())

    @property
    def headlines(self) -> list[str]:
        """The names of the model's own scores, with those on validation data first."""
        names = [name for name, score in self.scores.items() if score.interval]
        own = [name for name in names if not name.startswith("detector/")]
        return sorted(own, key=lambda name: not name.startswith("validation/"))
