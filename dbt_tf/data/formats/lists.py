"""Protocol lists: text files of rows, however a user's editor or spreadsheet has saved them."""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size
from dbt_tf.utils.progress import say

MAX_BYTES = 1 << 30
MAX_LINE = 10_000
NUMBER = r"[-+]?(\d{1,20}(\.\d*)?|\.\d+)(e[-+]?\d\d?)?"

_MOST_TITLES = 3
_CELL = re.compile(r'"([^"]*)"|([^\s,;|"]+)')


class Row(NamedTuple):
    path: Path
    line: int
    cells: list[str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path} line {self.line}: {problem}")


class Names:
    """Finds what a list names among the things in `folder`, in any letter case that leaves no doubt."""

    def __init__(self, names: Iterable[str], folder: Path) -> None:
        self._folder = folder
        self._alike: dict[str, list[tuple[str, int]]] = {}
        for index, name in enumerate(names):
            self._alike.setdefault(name.casefold(), []).append((name, index))

    def find(self, name: str, row: Row) -> int:
        if not (alike := self._alike.get(name.casefold())):
            raise row.error(f"{name} is not in {self._folder}")
        if len(found := [entry for entry in alike if entry[0] == name] or alike) > 1:
            raise row.error(f"{name} could be any of {len(found)} in {self._folder}")
        return found[0][1]


def read_rows(path: Path, form: str, expected: str) -> Iterator[Row]:
    """The rows, split at spaces, tabs, commas, semicolons or bars. Titles above the first are passed over.

    Args:
        form: A regular expression for a row's cells, joined by single spaces.
        expected: The same in words.
    """
    if not path.is_file():
        raise InputError(f"{path}: missing")
    require_size(path, MAX_BYTES)
    pattern, begun = re.compile(form, re.IGNORECASE), False
    titles: list[Row] = []
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), start=1):
                if len(line) > MAX_LINE:
                    raise Row(path, number, []).error(f"is longer than {MAX_LINE:,} characters")
                if not (cells := [cell for found in _CELL.findall(line) if (cell := "".join(found).strip())]):
                    continue
                row = Row(path, number, [cell.replace("\\", "/") for cell in cells])
                if pattern.fullmatch(" ".join(cells)):
                    begun = True
                    yield row
                elif begun or len(titles) == _MOST_TITLES or _is_damaged_row(cells):
                    raise row.error(f"expected {expected}, but found {line.strip()[:60]!r}")
                else:
                    titles.append(row)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as that") from error
    if not begun:
        raise InputError(f"{path}: has no rows of {expected}")
    for title in titles:
        say(f"{path}: line {title.line} is taken as a title: {' '.join(title.cells):.60}")


def read_whole_numbers(path: Path, columns: int) -> np.ndarray | None:
    """A list of millions of rows at the speed of C, if it holds only digits, spaces and line ends.

    None leaves it to `read_rows`, which takes any form of list and names a bad line.
    """
    if not path.is_file():
        return None
    require_size(path, MAX_BYTES)
    with path.open("rb") as file:
        for block in iter(lambda: file.read(MAX_LINE), b""):
            if block.translate(None, b"0123456789 \t\r\n") or (len(block) == MAX_LINE and b"\n" not in block):
                return None
    try:
        with warnings.catch_warnings(action="ignore"):  # that it is empty
            table = np.loadtxt(path, np.int32, ndmin=2)
    except ValueError:
        return None
    return table if table.size and table.shape[1] == columns else None


def _is_damaged_row(cells: list[str]) -> bool:
    """A title neither starts with a number nor is mostly numbers."""
    numbers = [bool(re.fullmatch(NUMBER, cell)) for cell in cells]
    return numbers[0] or sum(numbers) > len(cells) / 2
