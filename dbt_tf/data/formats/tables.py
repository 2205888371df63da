"""Reads tables as spreadsheets and downloads save them: CSV with any separator, and JSON lines."""

import csv
import functools
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dbt_tf.data.formats.lists import TextRow, split_cells
from dbt_tf.data.names import kind_of
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size

MAX_BYTES = 256 << 20
ENDINGS = (".csv", ".tsv", ".txt", ".jsonl")
LABEL_TITLES = ("label", "labels", "class", "class name", "category", "target", "speaker")

_SEPARATORS = "\t;,| "  # a tie goes to the first, as a comma may be a decimal one
_LINES_TO_JUDGE = 100
_FIRST_LINES, _FIRST_BYTES = 20, 8192
_FILE_TITLE = re.compile("file|path|image|img|name|audio|clip|id$")
_MOST_TITLES = 5  # how many lines may precede the first row, the header among them
_ROWS_TO_SEARCH = 200  # for one that names a file
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # comes along from a chat or a README
_REMEDIES = {
    r"\.(zip|tar|tgz|gz|bz2|xz|7z|rar)$": "is an archive. Unpack it, and give the folder",
    r"\.(xlsx?|xlsm|ods|numbers)$": "is a spreadsheet. Save it as CSV UTF-8",
    r"\.(parquet|arrow|npy|npz|h5|mat|pkl|json|xml)$": "is of a format that cannot be read. Expected image "
    "or sound files, in a folder per class or listed in a CSV",
}


@dataclass
class Columns:
    """Gives a table's cells by column.

    Args:
        header: The titles as typed. It is empty if there are none.
        remarks: The lines that are neither the header nor rows.
    """

    header: list[str]
    rows: list[TextRow]
    remarks: list[TextRow] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.file = self.rows[0].path
        self._titles = [plain(title) for title in self.header]
        self.values = functools.cache(self._values)
        self.width = max(len(self.header), len(self.rows[0].cells))
        for row in self.rows:
            if any(row.cells[self.width :]):
                raise row.error(
                    "has more cells than the rows above. Put a path or label that holds the separator in "
                    "quotes"
                )
        self.filled = [at for at in range(self.width) if any(self.values(at))]

    def title(self, at: int) -> str:
        """Return the column's title as `plain` gives it, or "" if it has none."""
        return self._titles[at] if at < len(self._titles) else ""

    def name(self, at: int) -> str:
        """Return what a command-line flag calls the column: its title as typed, or its number from 1."""
        title = self.header[at] if at < len(self.header) else ""
        return title or str(at + 1)

    def named(self, name: str) -> int | None:
        """Return the column of this name, preferring an exact match, or None."""
        found = [at for at in range(self.width) if self.name(at) == name]
        found = found or [at for at in range(self.width) if plain(self.name(at)) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.file}: has {len(found)} columns titled {name}")
        return found[0] if found else None

    def is_index(self, at: int) -> bool:
        """Return whether the column is the untitled row index that pandas and R write."""
        return (
            bool(self.header)
            and self.title(at) in ("", "unnamed: 0")
            and len(set(self.values(at))) == len(self.rows)
        )

    def _values(self, at: int) -> list[str]:
        return [row.cells[at] if at < len(row.cells) else "" for row in self.rows]


def plain(title: str) -> str:
    """Return a title in lower case, with single spaces between its words."""
    return " ".join(title.lower().replace("_", " ").split())


def remedy(name: str) -> str | None:
    """Return advice for a file whose ending shows an unsupported format, or None for any other file."""
    return next((text for ending, text in _REMEDIES.items() if re.search(ending, name.lower())), None)


def read_table(file: Path, is_data: Callable[[list[str]], bool]) -> list[TextRow]:
    """Return the rows that are not blank, split at the separator for which most of them pass `is_data`."""
    if problem := remedy(file.name):
        raise InputError(f"{file}: {problem}")
    require_size(file, MAX_BYTES)
    try:
        text = _CODE_FENCE.sub("", file.read_text(encoding="utf-8-sig"))
        if file.suffix.lower() == ".jsonl":
            return _json_lines(file, text)
        head = "\n".join(text.lstrip().split("\n", _LINES_TO_JUDGE)[:_LINES_TO_JUDGE])

        def fitness(separator: str) -> tuple[int, int]:
            rows = _split(file, head, separator)
            divided = 0 if separator == " " else sum(len(row.cells) > 1 for row in rows)  # titles count too
            return sum(is_data(row.cells) for row in rows), divided

        return _split_and_repair(file, text, max(_SEPARATORS, key=fitness), is_data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file} line {line}: not UTF-8 text. Save it as UTF-8, or as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{file}: not a CSV file ({error})") from error


def read_columns(
    file: Path, names_file: Callable[[str], bool], exists: Callable[[str], object], are_ids: bool = False
) -> Columns | None:
    """Return a table of files with its header, or None if no row names a file.

    Args:
        names_file: Tells a cell that names an image or a sound.
        exists: Tells a cell that is the path of any file, which cannot be a title.
        are_ids: Whether `names_file` knows only the files that exist, as it must for names without an ending.
    """

    def is_row(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(map(names_file, cells))

    rows = read_table(file, is_row)
    start = next((number for number, row in enumerate(rows[:_ROWS_TO_SEARCH]) if is_row(row.cells)), None)
    if start is None:
        return None
    above, rows = rows[:start], rows[start:]
    remarks = [row for row in above if row.cells[0].startswith("#")]
    if remarks and remarks[-1] is above[-1] and (len(remarks) == 1 or _has_label_title(remarks[-1])):
        remarks.pop()  # it may be the header
    above = [row for row in above if row not in remarks]
    if len(rows) > 1 and plain(rows[-1].cells[0]) == "total":
        remarks.append(rows.pop())

    at = _header_among(above, width=len(rows[0].cells), are_ids=are_ids)
    for row in above if at is None else above[: at + 1]:
        if any(map(exists, filter(None, row.cells))):
            raise row.error("names a file, but has no label or is of a format that cannot be read")
    if at is None:
        return Columns([], rows, above + remarks)
    rows = above[at + 1 :] + rows
    return Columns(_lined_up(above[at].cells, rows), rows, above[:at] + remarks)


def _header_among(lines: list[TextRow], width: int, are_ids: bool) -> int | None:
    """Return which of the lines above the first row that names a file is the header, if one is."""
    possible = [
        number
        for number, line in enumerate(lines[:_MOST_TITLES])
        if len(line.cells) >= width - 1 and sum(map(bool, line.cells)) > 1
    ]
    if titled := [number for number in possible if _has_label_title(lines[number])]:
        return titled[-1]
    if not possible:
        return None
    # Among ids, the later lines may be rows whose files are missing.
    return possible[0] if are_ids else possible[-1]


def _has_label_title(row: TextRow) -> bool:
    return not set(map(plain, row.cells)).isdisjoint(LABEL_TITLES)


def _lined_up(header: list[str], rows: list[TextRow]) -> list[str]:
    """Return the header with a title for each column. R gives none to its first column, of row names."""
    title_count = max(at for at, title in enumerate(header, start=1) if title)
    wide = [row for row in rows if any(row.cells[title_count:])]
    starts_with_files = kind_of(rows[0].cells[0]) and _FILE_TITLE.search(plain(header[0]))
    starts_with_names = len({row.cells[0] for row in rows}) == len(rows) and not starts_with_files
    if len(wide) == len(rows) and header[0] and starts_with_names:
        return ["", *header]
    if wide and plain(header[-1]) in LABEL_TITLES:
        raise wide[0].error("has more cells than the header. Put a label that holds the separator in quotes")
    return header


def first_lines(file: Path) -> list[str]:
    """Return the printable ASCII of the first lines that are not blank, to tell what kind of text this is.

    That works in any encoding, so a file that `read_table` will refuse is still known for what it is.
    """
    if not file.is_file():  # such as a dead link
        return []
    with file.open("rb") as content:
        text = re.sub(rb"[^\t\n\r -~]", b"", content.read(_FIRST_BYTES)).decode("ascii")
    return [line for line in text.splitlines() if line.strip()][:_FIRST_LINES]


def _split_and_repair(
    file: Path, text: str, separator: str, is_data: Callable[[list[str]], bool]
) -> list[TextRow]:
    """Return the rows, allowing for stray quotes among tabs, and for labels of several words among spaces."""
    rows = _split(file, text, separator)
    for row in rows:
        swallowed = [line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:]]
        if any(is_data(line.split(separator)) for line in swallowed):
            if separator == "\t":
                return _split(file, text, separator, quoted=False)
            raise InputError(
                f"{file} line {row.line - len(swallowed)}: takes in the rows below it. Is a quote left open?"
            )
    if separator == " ":
        sample = [row.cells for row in rows[:_LINES_TO_JUDGE] if is_data(row.cells)]
        is_ragged = len({sum(map(bool, cells)) for cells in sample}) > 1
        if is_ragged and all(is_data([cells[0], "-"]) for cells in sample):  # the path comes first
            return [row._replace(cells=[row.cells[0], " ".join(row.cells[1:]).strip()]) for row in rows]
    return rows


def _split(file: Path, text: str, separator: str, quoted: bool = True) -> list[TextRow]:
    rows = split_cells(io.StringIO(text), separator, quoted=quoted)
    return [TextRow(file, line, cells) for line, cells in rows if any(cells)]


def _json_lines(file: Path, text: str) -> list[TextRow]:
    """Return a header of all the keys, then a row per object. A list of one value stands for that value."""
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError) as error:
                raise TextRow(file, number, []).error("is not one JSON object") from error

    def cell(value: object) -> str:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [
        TextRow(file, number, [cell(record.get(key)) for key in keys]) for number, record in records.items()
    ]
    return [TextRow(file, 0, keys), *rows]
