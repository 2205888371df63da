"""Reads protocol lists, which are text files of rows, however an editor or spreadsheet has saved them."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.utils.environment import muted
from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.files import require_size
from dbt_tf.utils.progress import say

MAX_BYTES = 1 << 30
MAX_LINE = 10_000
NUMBER = r"[-+]?(\d{1,20}(\.\d*)?|\.\d+)(e[-+]?\d\d?)?"

_MAX_TITLES = 3
_SEPARATORS = ",;| \t\N{NO-BREAK SPACE}"
_DELIMITER = "\x1f"  # ASCII's unit separator
_DELIMIT_SEPARATORS = str.maketrans({x: _DELIMITER + x + _DELIMITER for x in _SEPARATORS})


class TextRow(NamedTuple):
    """A row of a list or table, with its file and line number for error messages."""

    path: Path
    line: int
    cells: list[str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path} line {self.line}: {problem}")


class Names:
    """Looks up the names that a list gives among those in `folder`, ignoring case if that is unambiguous."""

    def __init__(self, names: Iterable[str], folder: Path) -> None:
        self._folder = folder
        self._by_folded_name: dict[str, list[tuple[str, int]]] = {}
        for index, name in enumerate(names):
            self._by_folded_name.setdefault(name.casefold(), []).append((name, index))

    def find(self, name: str, row: TextRow) -> int:
        """Return the index of `name`, or raise an error that points at `row`."""
        candidates = self._by_folded_name.get(name.casefold())
        if not candidates:
            raise row.error(f"{name} is not in {self._folder}")
        exact = [index for spelling, index in candidates if spelling == name]
        matches = exact or [index for _, index in candidates]
        if len(matches) > 1:
            raise row.error(f"{name} could be any of {len(matches)} in {self._folder}")
        return matches[0]


def split_cells(
    lines: Iterable[str], delimiter: str, *, quoted: bool = True, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's last line, and its stripped cells. Lists and tables both use this.

    Args:
        quoted: Whether double quotes enclose a cell, or are ordinary characters.
        strict: Whether a quote that is left open, or closed within a cell, raises `csv.Error`.
    """
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=strict,
    )
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def read_rows(path: Path, form: str, expected: str) -> Iterator[TextRow]:
    """Yield a list's rows, split at spaces, tabs, commas, semicolons or bars. Leading titles are skipped.

    Args:
        form: A regular expression for a row's cells, joined by single spaces. `\\S+` matches any one cell.
        expected: The same in words, for error messages.
    """
    if not path.is_file():
        raise InputError(f"{path}: missing")
    require_size(path, MAX_BYTES)
    pattern = re.compile(form, re.IGNORECASE)
    has_rows = False
    titles: list[TextRow] = []
    for number, line in _numbered_lines(path):
        try:
            cells = _split_line(line)
        except csv.Error as error:
            raise TextRow(path, number, []).error("has a quote that does not enclose a whole cell") from error
        if not cells:
            continue
        row = TextRow(path, number, [cell.replace("\\", "/") for cell in cells])
        # A space within a quoted name must not count as the end of its cell.
        if pattern.fullmatch(" ".join([cell.replace(" ", "_") for cell in cells])):
            has_rows = True
            yield row
        elif has_rows or len(titles) == _MAX_TITLES or _is_damaged_row(cells):
            raise row.error(f"expected {expected}, but found {shortened(line.strip())!r}")
        else:
            titles.append(row)
    if not has_rows:
        raise InputError(f"{path}: has no rows of {expected}")
    for title in titles:
        say(f"{path}: line {title.line} is taken as a title: {shortened(' '.join(title.cells))}")


def read_whole_numbers(path: Path, columns: int) -> NDArray[np.int32] | None:
    """Return a list of millions of integer rows as an array, at the speed of C.

    Return None unless it has `columns` columns and holds only digits, spaces and line ends. The caller then
    uses `read_rows`, which takes any form of list and names a bad line.
    """
    if not path.is_file():
        return None
    require_size(path, MAX_BYTES)
    with path.open("rb") as file:
        for block in iter(lambda: file.read(MAX_LINE), b""):
            if block.translate(None, b"0123456789 \t\r\n") or (len(block) == MAX_LINE and b"\n" not in block):
                return None
    try:
        with muted("numpy"):  # it warns of an empty file
            table = np.loadtxt(path, np.int32, ndmin=2)
    except ValueError:
        return None
    return table if table.size and table.shape[1] == columns else None


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), start=1):
                if len(line) > MAX_LINE:
                    raise TextRow(path, number, []).error(f"is longer than {MAX_LINE:,} characters")
                yield number, line
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as that") from error


def _split_line(line: str) -> list[str]:
    """Return the cells of a list's line that are not empty.

    A line may mix separators, as `a.jpg<tab>10,20 30,40` does, but `csv` takes one delimiter. So that is put
    on both sides of every separator. Outside quotes, the separator becomes a cell of its own, and is dropped.
    """
    _, cells = next(split_cells([line.translate(_DELIMIT_SEPARATORS)], _DELIMITER, strict=True))
    return [cell.replace(_DELIMITER, "") for cell in cells if cell.strip(_SEPARATORS)]


def _is_damaged_row(cells: list[str]) -> bool:
    """Return whether the cells start with a number or are mostly numbers, unlike those of a title."""
    numbers = [bool(re.fullmatch(NUMBER, cell)) for cell in cells]
    return numbers[0] or sum(numbers) > len(cells) / 2
