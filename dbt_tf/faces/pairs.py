"""Pairs of faces for verification: drawn from held-out people, or read from a list of photos.

A list is LFW's `pairs.txt`, has CPLFW's two lines to a pair, or has two paths and a label in a line.
"""

import math
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.examples import Labelled
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.lists import Names, TextRow, read_rows
from dbt_tf.data.formats.pairs import Pairs, over_used_images
from dbt_tf.evaluation.embeddings import FOLDS, draw_indices
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

_FILE = r"\S+\.[a-z]{3,4}"
_COUNT = r"\d{1,9}"
# Each form of row, and how an error message describes it.
_FORMS = {
    f"{_COUNT}( {_COUNT})?": "",  # LFW's first line: the folds, and the pairs of each kind in one
    rf"\S+ {_COUNT} (\S+ )?{_COUNT}": "`name i j` or `name i name j`",
    f"{_FILE} {_FILE} [01]": "`path path 0|1`",
    f"{_FILE} [01]": "`file 0|1` on two lines",
}


def draw_pairs(people: Labelled[Images]) -> Pairs:
    """Return ten folds of 300 same and 300 different pairs. Everyone must have two images or more."""
    chosen = draw_indices(people.labels)
    return over_used_images(Pairs(people.rows, chosen, np.equal(*people.labels[chosen].T)))


def read_pair_list(path: Path, photos: ImageFolder) -> Pairs:
    """Return the pairs, ordered so that each of ten contiguous folds has same and different pairs."""
    rows = list(read_rows(path, "|".join(_FORMS), " or ".join(filter(None, _FORMS.values()))))
    starts_with_counts = len(rows[0].cells) < 3 and "".join(rows[0].cells).isdecimal()
    counts = rows.pop(0) if starts_with_counts else None
    parser = _PairParser(photos)
    if rows and all(len(row.cells) == 2 for row in rows):
        if len(rows) % 2:
            raise rows[-1].error("has no second line, though this list has two for each pair")
        listed = [parser.two_lines(rows[i], rows[i + 1]) for i in range(0, len(rows), 2)]
    else:
        listed = [parser.one_line(row) for row in rows]
    if counts:
        announced = 2 * math.prod(map(int, counts.cells))
        if announced != len(listed):
            raise counts.error(
                f"announces {announced:,} pairs, but the file has {len(listed):,}. Is it whole?"
            )
    table = np.array(listed, int).reshape(-1, 3)
    table = table[_fold_order(path, same=table[:, 2] == 1)]
    return Pairs(photos, table[:, :2], table[:, 2] == 1)


def _fold_order(path: Path, same: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the list's own order if all its folds are mixed, or else a stratified order."""
    order = np.arange(len(same))
    if min(same.sum(), (~same).sum()) < FOLDS:
        raise InputError(
            f"{path}: has {same.sum():,} same and {(~same).sum():,} different pairs. "
            f"Expected {FOLDS} or more of each"
        )
    if all(fold.any() and not fold.all() for fold in np.array_split(same, FOLDS)):
        return order
    say(f"{path}: is not in {FOLDS} mixed folds, so each fold gets a tenth of each kind of pair, in order")
    tenths = zip(np.array_split(order[same], FOLDS), np.array_split(order[~same], FOLDS), strict=True)
    return np.concatenate([part for fold in tenths for part in fold])


class _PairParser:
    """Turns rows into (index of a photo, index of a photo, whether they show one person)."""

    def __init__(self, photos: ImageFolder) -> None:
        self._paths = Names(photos.paths, photos.root)
        self._files = Names((PurePosixPath(path).name for path in photos.paths), photos.root)
        self._stems = Names((PurePosixPath(path).stem for path in photos.paths), photos.root)

    def one_line(self, row: TextRow) -> tuple[int, int, bool]:
        match row.cells:
            case [first, second, label] if not second.isdecimal():
                return self._file(first, row), self._file(second, row), label == "1"
            case [name, i, j]:
                return self._numbered(name, i, row), self._numbered(name, j, row), True
            case [name, i, other, j]:
                return self._numbered(name, i, row), self._numbered(other, j, row), False
        raise row.error("names one photo or none, but other lines name two")

    def two_lines(self, first: TextRow, second: TextRow) -> tuple[int, int, bool]:
        if first.cells[1] != second.cells[1]:
            raise second.error(f"its label is not that of its pair's other photo, in line {first.line}")
        return self._file(first.cells[0], first), self._file(second.cells[0], second), first.cells[1] == "1"

    def _file(self, name: str, row: TextRow) -> int:
        return (self._paths if "/" in name else self._files).find(name, row)

    def _numbered(self, name: str, number: str, row: TextRow) -> int:
        return self._stems.find(f"{name}_{int(number):04d}", row)
