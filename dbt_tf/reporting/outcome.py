"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

from pathlib import Path

from dbt_tf.evaluation.statistics import Score
from dbt_tf.runs.finished import Run
from dbt_tf.runs.measurements import read_gate, read_report_data


class Outcome(Run):
    """`probes`, `confusions`, `notes`, `counts` and `samples` come from the `Task` methods of those names."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        content, intervals = read_report_data(self.folder), self.results["intervals"]
        self.counts, self.notes, self.samples = content["counts"], content["notes"], content["samples"]
        self.confusions, self.curves = content["confusions"], content["curves"]
        self.probes = read_gate(self.folder)[0]
        self.scores = {
            name: Score(value, intervals.get(name)) for name, value in self.results["metrics"].items()
        }
        self.warnings, self.seconds = self.results["warnings"], self.results["training_seconds"]

    @property
    def headlines(self) -> list[str]:
        """The names of the model's own scores, with those on validation data first."""
        names = [name for name, score in self.scores.items() if score.interval]
        own = [name for name in names if not name.startswith("detector/")]
        return sorted(own, key=lambda name: not name.startswith("validation/"))
