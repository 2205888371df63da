"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

import functools
from pathlib import Path

from dbt_tf.evaluation.classification import recall_lines, recalls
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
    def latest_evaluations(self) -> dict[str, Evaluation]:
        """Of those with the same title, only the latest."""
        return dict({x.title or key: (key, x) for key, x in self.evaluations().items()}.values())

    @property
    def outside(self) -> list[Evaluation]:
        """The gate's tests."""
        return [x for key, x in self.latest_evaluations.items() if key.startswith(f"{OUTSIDE}-")]

    def recall_lines(self) -> list[str]:
        names = self.description.get("class_names", [])
        return [
            line for split, cells in self.confusions.items() for line in recall_lines(split, names, cells)
        ]

    @property
    def headlines(self) -> list[str]:
        """The names of the model's own scores, with those on validation data first.

        Where the classes are of one size, the balanced accuracy would only repeat the plain one.
        """
        names = [name for name, score in self.scores.items() if score.interval]
        even = [
            x for x, cells in self.confusions.items() if len({n for _, n in recalls(cells).values()}) == 1
        ]
        own = [x for x in names if not x.startswith(("detector/", *(f"{split}/balanced" for split in even)))]
        return sorted(own, key=lambda name: not name.startswith("validation/"))
