"""What a finished run has to show: its scores with their intervals, and its commonest mistakes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dbt_tf.evaluation.classification import recall_lines, recalls
from dbt_tf.runs.measurements import (
    NOISE_ACCEPTED,
    OUTSIDE,
    PLAIN_MEAN,
    REAL_ACCEPTED,
    WEIGHTED_MEAN,
    Evaluation,
    ReportData,
    missing,
)
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.text import printable

_MAX_MATRIX_CLASSES = 30
_MISTAKES_SHOWN = 15


class Scores(dict[str, float]):
    """Scores by name. Its text has a line for each, with any interval."""

    def __init__(self, evaluations: Sequence[Evaluation] = ()) -> None:
        super().__init__(item for evaluation in evaluations for item in evaluation.metrics.items())
        self._text = "\n".join(printable(line) for evaluation in evaluations for line in _lines(evaluation))

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__  # which a notebook shows


def final_evaluation(run: Trained) -> Evaluation:
    """Return what a run scored as it finished, with each class's recall."""
    class_names, confusions = (
        run.description.class_names,
        run.report_data.confusions if run.report_data else {},
    )
    notes = {name: score.interval_text() for name, score in run.scores.items() if score.interval}
    lines = [line for split, cells in confusions.items() for line in recall_lines(split, class_names, cells)]
    return Evaluation(run.results["metrics"], notes, {"recalls": lines})


def _lines(evaluation: Evaluation) -> Iterator[str]:
    for name, value in evaluation.metrics.items():
        note = evaluation.notes.get(name)
        yield f"{name} {value:.4f} ({note})" if note else f"{name} {value:.4f}"
    yield from evaluation.details.get("recalls", ())


def report_data_of(run: Trained) -> ReportData:
    if run.report_data is None:
        raise missing(run.folder.report_data)
    return run.report_data


def outside_tests(run: Trained) -> list[Evaluation]:
    return [x for name, x in run.evaluations.items() if name.startswith(f"{OUTSIDE}-")]


def headlines(run: Trained) -> list[str]:
    """Return the names of the model's own scores, with those on validation data first.

    Where the classes are of one size, the balanced accuracy would only repeat the plain one.
    """
    left_out = ["detector/", f"{WEIGHTED_MEAN}/", f"{PLAIN_MEAN}/", REAL_ACCEPTED, NOISE_ACCEPTED]
    for split, cells in report_data_of(run).confusions.items():
        if len({size for _, size in recalls(cells).values()}) == 1:
            left_out.append(f"{split}/balanced")
    names = [name for name, x in run.scores.items() if x.interval and not name.startswith(tuple(left_out))]
    return sorted(names, key=lambda name: not name.startswith("validation/"))


@dataclass(frozen=True)
class Confusion:
    """A sparse confusion matrix, whose `counts` are keyed by (true class, predicted class)."""

    names: list[str]
    counts: Counter[tuple[int, int]]

    @classmethod
    def summed(cls, names: list[str], runs: list[list[list[int]]]) -> Confusion:
        """Return the sum of several runs' matrices, each given as rows of (true, predicted, count)."""
        counts: Counter[tuple[int, int]] = Counter()
        for rows in runs:
            counts.update({(true, predicted): count for true, predicted, count in rows})
        return cls(names, counts)

    def support(self) -> Counter[int]:
        """Return how many examples each true class has."""
        support: Counter[int] = Counter()
        for (true, _), count in self.counts.items():
            support[true] += count
        return support

    def largest_share(self) -> float:
        """Return the accuracy of always predicting the largest class."""
        return max(self.support().values()) / self.counts.total()

    def matrix(self) -> list[list[tuple[int, float]]] | None:
        """Return each cell's count and its share of its row, or None if there are too many classes."""
        if len(self.names) > _MAX_MATRIX_CLASSES:
            return None
        support = self.support()
        classes = range(len(self.names))
        return [
            [(self.counts[a, b], self.counts[a, b] / max(support[a], 1)) for b in classes] for a in classes
        ]

    def recalls(self) -> list[list[str]]:
        """Return table rows of a class, its recall and its counts, with the worst class first."""
        cells = [[true, predicted, count] for (true, predicted), count in self.counts.items()]
        return [
            [self.names[true], f"{hits / size:.1%}", f"{hits:,} of {size:,}"]
            for true, (hits, size) in recalls(cells).items()
        ]

    def commonest(self) -> list[list[str]]:
        """Return table rows of the commonest mistakes: the true class, the predicted one, and how often."""
        support = self.support()
        mistakes = [
            (true, predicted, n) for (true, predicted), n in self.counts.most_common() if true != predicted
        ]
        return [
            [self.names[true], self.names[predicted], f"{n:,} of {support[true]:,}"]
            for true, predicted, n in mistakes[:_MISTAKES_SHOWN]
        ]
