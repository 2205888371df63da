"""What a finished run has to show, read from its folder alone. Imports no TensorFlow."""

import functools
from pathlib import Path

from dbt_tf.evaluation.classification import recalls
from dbt_tf.evaluation.statistics import Score
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.reporting.scores import final_evaluation
from dbt_tf.runs.finished import OUTSIDE, Evaluation, Run
from dbt_tf.runs.measurements import GateScores, missing, own_gate, read_gate, read_head, read_report_data


class Outcome(Run):
    """A run with the data of its report. `gate_scores` has each score's values, by the kind of input."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        data, gate_scores = read_report_data(self.folder), read_gate(self.folder)
        if isinstance(self.recipe, PeopleRecipe):
            gate_scores = GateScores({}, validated=False)
        if data is None or gate_scores is None:
            raise missing(self.folder.gate if data else self.folder.report_data)
        self.counts, self.notes, self.samples = data.counts, data.notes, data.samples
        self.confusions, self.curves, self.mistakes = data.confusions, data.curves, data.mistakes
        self.gate_scores, self.pictures = gate_scores.by_kind, data.pictures
        self.head = read_head(self.folder)
        self.gate = own_gate(self.recipe, self.head)
        self.final = final_evaluation(self.results, data, self.description.class_names)
        intervals = self.results["intervals"]
        self.scores = {
            name: Score(value, intervals.get(name)) for name, value in self.results["metrics"].items()
        }
        self.warnings, self.seconds = self.results["warnings"], self.results["training_seconds"]

    @functools.cached_property
    def latest_evaluations(self) -> dict[str, Evaluation]:
        """The later evaluations, by their files' names. Of those with one title, only the latest counts."""
        return dict({x.title or key: (key, x) for key, x in self.evaluations().items()}.values())

    @property
    def outside(self) -> list[Evaluation]:
        """The gate's tests."""
        return [x for key, x in self.latest_evaluations.items() if key.startswith(f"{OUTSIDE}-")]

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
