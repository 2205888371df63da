"""Prepares a classifier's mistakes for display: as a matrix if classes are few, or else the commonest."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from dbt_tf.evaluation.classification import recalls

_MAX_MATRIX_CLASSES = 30
_MISTAKES_SHOWN = 15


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
