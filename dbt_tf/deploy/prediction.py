"""One call of `predict`: a model's outputs as a row for each input."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.inputs import are_paths, as_items, is_dataset, list_files, open_files, open_inputs
from dbt_tf.deploy.card import Card
from dbt_tf.reporting.rows import Value
from dbt_tf.utils.errors import InputError, UnreadableFiles
from dbt_tf.utils.keywords import Inputs, path_of

Row = dict[str, Value]

_DECIMALS = 6

NEEDS_VIDEO = "--frame-rate: needs a video, and a run of images or faces"
NOTHING_TO_DRAW = "--draw: needs a recording, a video, a face run, or a run whose head weights its mean"


class Answerer(Protocol):
    """A run's graph, or an exported file."""

    def outputs(self, rows: Rows) -> Iterable[dict[str, np.ndarray]]:
        """Yield the arrays that an export has, by their names, for some inputs at a time."""

    def curves(self, rows: Rows) -> Iterable[np.ndarray]:
        """Yield only the `place_scores` of each input, if it has those."""


class Answer(NamedTuple):
    """An input's row, and the head's score at each of its places if the model has those."""

    row: Row
    places: np.ndarray | None = None


def rows_of(inputs: Rows, model: Answerer, hidden: Collection[str] = ()) -> Iterator[Row]:
    """Yield the model's answer to each input, without the `hidden` outputs."""
    return (answer.row for answer in answers_of(inputs, model, hidden))


def answers_of(inputs: Rows, model: Answerer, hidden: Collection[str] = ()) -> Iterator[Answer]:
    for outputs in model.outputs(inputs):
        columns: dict[str, list] = {}
        if "person" in outputs:
            columns["person"] = outputs["person"].tolist()
            columns["similarity"] = _rounded(outputs["similarity"])
        if "label" in outputs:
            columns["label"] = outputs["label"].tolist()
            columns["confidence"] = _rounded(outputs["probabilities"].max(axis=1))
        if "in_domain_score" in outputs:
            columns["in_domain_score"] = _rounded(outputs["in_domain_score"])
        if "accepted" in outputs:
            columns["accepted"] = outputs["accepted"].tolist()
        if "stopped_at" in outputs:
            columns["stopped_at"] = [place or None for place in outputs["stopped_at"].tolist()]
        if "embedding" in outputs and "embedding" not in hidden:
            columns["embedding"] = _rounded(outputs["embedding"])
        if "nearest" in outputs:
            columns["nearest"] = outputs["nearest"].tolist()
        for number, values in enumerate(zip(*columns.values(), strict=True)):
            row = dict(zip(columns, values, strict=True))
            if row.get("stopped_at"):
                row = refused(row) | {"stopped_at": row["stopped_at"]}
            yield Answer(row, outputs["place_scores"][number] if "place_scores" in outputs else None)


def refused(row: Row) -> Row:
    """Return a row with the same columns and no answer."""
    return {name: False if name == "accepted" else None for name in row}


def _rounded(values: np.ndarray) -> list:
    return np.round(values.astype(float), _DECIMALS).tolist()


@dataclass
class Prediction:
    """Answers each input whole. A subclass may cut it into pieces: events in time, or faces.

    The fields after `model` are the flags of the same names.
    """

    card: Card
    model: Answerer
    find_faces: bool = False
    draw: Path | None = None
    frame_rate: float | None = None
    _unreadable: list[str] = field(default_factory=list)

    def rows(self, inputs: Inputs) -> Iterator[Row]:
        """Yield the rows in the order of the inputs, and then raise an error if any file was unreadable."""
        items = None if is_dataset(inputs) else as_items(inputs)
        if items is not None and not len(items):
            return
        if items is not None and are_paths(items):
            yield from self._of_files(list(map(path_of, items)))
        else:
            yield from self._of_arrays(open_inputs(inputs if items is None else items, self.card.intake).rows)
        if self._unreadable:
            raise UnreadableFiles(self._unreadable, [])

    def _of_files(self, paths: list[Path]) -> Iterator[Row]:
        return self._of_arrays(self._opened(list_files(paths, self.card.intake), paths))

    def _opened(self, files: list[str], given: list[Path]) -> Rows:
        """Return the readable ones of the files that were found for the paths `given`."""
        opened = open_files(files, self.card.intake, given, tolerant=True)
        self._unreadable += opened.unreadable
        return opened.rows

    def _of_arrays(self, inputs: Rows) -> Iterator[Row]:
        self._prepare(names_of(inputs))
        return self._answers(inputs)

    def _prepare(self, names: list[str]) -> None:
        """Refuse the flags that do not suit the inputs of these names."""
        if self.frame_rate:
            raise InputError(NEEDS_VIDEO)
        if self.draw:
            raise InputError(NOTHING_TO_DRAW)

    def _answers(self, inputs: Rows) -> Iterator[Row]:
        for name, row in zip(names_of(inputs), rows_of(inputs, self.model, self.card.hidden), strict=True):
            yield {"file": name, **row}


def names_of(inputs: Rows) -> list[str]:
    return [inputs.name(index) for index in range(len(inputs))]
