"""Images or sounds with their classes, and a data set of those in splits."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np

from dbt_tf.data.screening import Rows, some_marks
from dbt_tf.utils.fingerprints import digest

_MARKED_ROWS = 1000


@dataclass(frozen=True)
class Labelled(Generic[Rows]):
    """The classes are numbered from 0 without gaps."""

    rows: Rows
    labels: np.ndarray

    @classmethod
    def numbered(cls, rows: Rows, keys: np.ndarray) -> Labelled[Rows]:
        """Numbers the distinct `keys` in their sorted order."""
        return cls(rows, np.searchsorted(np.unique(keys), keys).astype(np.int32))

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def select(self, mask: np.ndarray) -> Labelled[Rows]:
        """The rows under `mask`. Classes that are left without any give up their number."""
        return Labelled.numbered(self.rows.select(np.flatnonzero(mask)), self.labels[mask])

    def fingerprint(self) -> str:
        return digest(self.rows.fingerprint(), self.labels.astype("<i4"))


@dataclass(frozen=True)
class LabelledData:
    """`splits` has `train`, and any of `validation` and `test`.

    Args:
        layout: The corpus that it was recognised as, if any.
        notes: What was decided on the user's behalf.
        warnings: What a reader of the scores must know.
    """

    splits: dict[str, Labelled[Any]]
    class_names: list[str] = field(default_factory=list)
    layout: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def train(self) -> Labelled[Any]:
        return self.splits["train"]

    @property
    def validation_rows(self) -> Any:
        """Empty without that split."""
        return self.splits["validation"].rows if "validation" in self.splits else ()

    def training_marks(self) -> np.ndarray:
        """As for `Screened`, but only of some rows, as this data has not been read through."""
        return some_marks(self.train.rows, _MARKED_ROWS)

    def more_counts(self) -> dict[str, int]:
        """For the run's record, beside those that every run has."""
        return {}
