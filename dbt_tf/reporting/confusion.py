"""A classifier's mistakes, ready to show: as a matrix if its classes are few, or else the commonest."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from dbt_tf.evaluation.classification import recalls

MOST_CLASSES = 30
_MISTAKES_SHOWN = 15


@dataclass(frozen=True)
class Confusion:
    """`counts` is by (class, class given)."""

    names: list[str]
    counts: Counter[tuple[int, int]]

    @classmethod
    def summed(cls, names: list[str], runs: list[list[list[int]]]) -> Confusion:
        counts: Counter[tuple[int, int]] = Counter()
        for rows in runs:
            counts.update({(true, given): count for true, given, count in rows})
        return cls(names, counts)

    def sizes(self) -> Counter[int]:
        sizes: Counter[int] = Counter()
        for (true, _), count in self.counts.items():
            sizes[true] += count
        return sizes

    def largest_share(self) -> float:
        """The accuracy of always answering with the largest class."""
        return max(self.sizes().values()) / self.counts.total()

    def matrix(self) -> list[list[tuple[int, float]]] | None:
        """Each cell's count, and its share of its row."""
        if len(self.names) > MOST_CLASSES:
            return None
        sizes, classes = self.sizes(), range(len(self.names))
        return [[(self.counts[a, b], self.counts[a, b] / max(sizes[a], 1)) for b in classes] for a in classes]

    def recalls(self) -> list[list[str]]:
        cells = [[true, given, count] for (true, given), count in self.counts.items()]
        return [[self.names[x], f"{a / b:.1%}", f"{a:,} of {b:,}"] for x, (a, b) in recalls(cells).items()]

    def commonest(self) -> list[list[str]]:
        sizes = self.sizes()
        mistakes = [(true, given, n) for (true, given), n in self.counts.most_common() if true != given]
        return [
            [self.names[a], self.names[b], f"{n:,} of {sizes[a]:,}"] for a, b, n in mistakes[:_MISTAKES_SHOWN]
        ]
