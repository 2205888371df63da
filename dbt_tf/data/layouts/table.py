"""Lists a table of files and labels, however a spreadsheet or a download has saved it.

A file may be named by its path, the end of that, its bare name, a URL, or an id without an ending. A folder's
tables are read as one if they have the same column of labels, and one with "submission" in its name is never
searched for labels. `1` and `1.0` are one class. Rows labelled `NA`, `NaN` or `null` are left out with a
warning, unless every label is a code of two or three capitals.
"""

import functools
import re
from collections.abc import Collection
from pathlib import Path

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.tables import Columns, read_columns
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.columns import Labels, chosen_column, find_labels, find_splits, spellings
from dbt_tf.data.layouts.entries import Entry, Reading, Span, examples_of, left_out, main_kind, some
from dbt_tf.data.layouts.finder import Finder, Locate, is_media
from dbt_tf.data.layouts.stretches import Times, labels_of_a_recording
from dbt_tf.data.names import FORMATS, SOUND, kind_of
from dbt_tf.utils.errors import InputError, shortened

_PATH_TITLE = re.compile(r"(file|image|img|photo|audio|clip|video) ?(name|path|url|file)?|path|url")
_JUDGED = 200  # how many rows are looked at to find the column of files


class NotOfFiles(InputError):
    """No column names the files."""


def list_table(file: Path, choices: Choices) -> Examples:
    choices.refuse(f"{file} is a table", "label_pattern", "ignore_tables")
    if kind_of(file.name):
        raise InputError(
            f"{file}: is one {kind_of(file.name)}. Expected a folder, or a table of files and labels"
        )
    table = FileTable(file, Finder.near(file), choices)
    reading = table.read(table.labels())
    reading.require_files(file)
    kind = main_kind(paths := [entry.path for entry in reading.entries], file)
    reading.notes += left_out([path for path in paths if kind_of(path) != kind], f"not of the {kind} formats")
    reading.entries = [entry for entry in reading.entries if kind_of(entry.path) == kind]
    return examples_of(file, reading, choices.group)


class FileTable:
    """A table whose rows name files. Opening it finds the files; `labels` and `read` do the rest.

    Args:
        split: The split of the rows that give none, as the table's name or folder tells it.

    Attributes:
        paths: The file of each row, or None if it does not exist.
    """

    def __init__(self, file: Path, finder: Finder, choices: Choices, split: str = "") -> None:
        self.file, self.split, self._root, self._choices = file, split, finder.root, choices
        columns = labels_of_a_recording(file, finder)
        self._is_of_one_recording = columns is not None
        locate: Locate
        if columns:  # its first column is the recording's path
            self._path_at, locate = 0, lambda cell, *_: cell
        else:
            columns = _columns_of(file, finder)
            self._path_at, locate = _path_column(columns, finder, choices.path_column)
        self._columns, self._cells = columns, columns.values(self._path_at)
        self._others = [
            at for at in range(columns.width) if at != self._path_at and not is_media(columns.values(at)[0])
        ]
        self._split_at, splits = find_splits(columns, [at for at in self._others if at in columns.filled])
        self._splits = [own or split for own in splits]
        self.paths = [
            locate(cell, row, split) if cell else None
            for cell, row, split in zip(self._cells, columns.rows, self._splits, strict=True)
        ]
        self._group_at = columns.named(choices.group) if choices.group else None
        is_of_sounds = kind_of(next(filter(None, self.paths), "")) == SOUND
        self._times = Times.of(columns, self._path_at) if is_of_sounds else None

    @property
    def is_of_stretches(self) -> bool:
        """Whether it surely labels stretches. With a row for each file, times may only describe clips."""
        return bool(self._times) and (self._is_of_one_recording or len(set(self._cells)) < len(self._cells))

    @functools.cached_property
    def spans(self) -> dict[int, Span]:
        """The stretch of each row, by its number. It is empty if the rows are whole files."""
        files = {number: self._root / path for number, path in enumerate(self.paths) if path}
        return self._times.spans(self._columns, files) if self._times else {}

    def labels(self, known: Collection[str] = ()) -> Labels:
        """Return the rows' labels. An untitled column is recognised if it holds only `known` classes."""
        taken = {self._split_at, self._group_at}
        if self._times:
            taken.update(self._times.without_labels(self._columns))
        among = [at for at in self._others if at not in taken]
        return find_labels(self._columns, among, self._choices.label_column, known)

    def read(self, labels: Labels) -> Reading:
        """Return an entry for each row that has a label and a file, and count the others."""
        classes, warnings = spellings(labels.values, self.file)
        entries: dict[object, Entry] = {}
        missing, repeated, unlabelled = [], [], []
        for number, row in enumerate(self._columns.rows):
            cell, path, typed = self._cells[number], self.paths[number], labels.values[number]
            self._check_row(number, typed, classes[typed])
            if not classes[typed]:
                unlabelled.append(f"{cell} ({typed or 'blank'})")
                continue
            if path is None:
                missing.append(cell)
                continue
            group = "" if self._group_at is None else self._columns.values(self._group_at)[number]
            entry = Entry(self._splits[number], classes[typed], path, self.spans.get(number), group)
            earlier = entries.setdefault(entry.key, entry)
            if earlier != entry:
                raise row.error(
                    f"{path} is listed before as {earlier.label!r}, for {earlier.split or 'train'}"
                )
            if earlier is not entry and not self.spans:  # Raven has a row for each view of a stretch
                repeated.append(path)

        notes = left_out(repeated, "that an earlier row has listed")
        for remark in self._columns.remarks:
            text = shortened(" ".join(remark.cells).strip())
            notes.append(f"Took line {remark.line} of {self.file.name} as a remark: {text}")
        warnings += labels.warnings
        warnings += left_out(
            unlabelled, "whose label means that they have none (if it is a class, rename it)"
        )
        return Reading(self._layout(labels), list(entries.values()), notes, warnings, missing)

    def _check_row(self, number: int, typed: str, label: str) -> None:
        """Refuse a row that lacks something. `label` is empty if `typed` is a word such as "null"."""
        row, cell = self._columns.rows[number], self._cells[number]
        if not cell:
            raise row.error("has no path")
        if "\n" in cell:
            raise row.error("its path runs over several lines. Is a quote left open above?")
        if not label and self._times and (self._is_of_one_recording or self._cells.count(cell) > 1):
            raise row.error("has no label. Give it one, or delete the row if its stretch is background")
        if not typed and self._splits[number] != "test" and not self._choices.label_column:
            raise row.error("has no label. To leave such rows out, name the column with --label-column")
        if label and self.paths[number] and self.spans and number not in self.spans:
            raise row.error("has no times, though other rows have")

    def _layout(self, labels: Labels) -> str:
        if self._is_of_one_recording:
            return f"the stretches of {self._cells[0]} in {self.file.name}"
        name = self._columns.name
        parts = [f"files in column {name(self._path_at)}", f"labels in {labels.source}"]
        if self._split_at is not None:
            parts.append(f"splits in column {name(self._split_at)}")
        if self._times and self.spans:
            parts.append(f"times in columns {name(self._times.start)} and {name(self._times.end)}")
        return f"the table {self.file.name}, with {', '.join(parts)}"


def _columns_of(file: Path, finder: Finder) -> Columns:
    exists = functools.partial(finder.exactly, file.parent)
    # Only ids without an ending need a search of the folder.
    columns = read_columns(file, is_media, exists) or read_columns(file, finder.knows, exists, are_ids=True)
    if columns is None:
        raise NotOfFiles(
            f"{file}: expected rows of a path and a label, as in `cats/1.jpg,cat`. No cell names a file in "
            f"or near its folder, of {', '.join(FORMATS.values())}"
        )
    return columns


def _path_column(columns: Columns, finder: Finder, chosen: str | None) -> tuple[int, Locate]:
    """Return the column that names the files, and the way to find them. Names with an ending outrank ids."""
    step = -(-len(columns.rows) // _JUDGED)
    among = [chosen_column(columns, "--path-column", chosen)] if chosen else columns.filled
    with_ending = [at for at in among if any(map(is_media, columns.values(at)[::step]))]
    ways = _ways_to_files(columns, finder, with_ending, step)
    compared = range(1)
    if not ways:
        ids = [at for at in among if at not in with_ending and not columns.is_index(at)]
        ways, compared = _ways_to_files(columns, finder, ids, step), range(0, len(columns.rows), step)
    if not ways:
        example = columns.values((with_ending or among)[0])[0]
        raise NotOfFiles(f"{columns.file}: none of its files is in or near its folder, such as {example}")
    for number in compared if len(ways) > 1 else ():
        files = {locate(columns.values(at)[number], columns.rows[number], "") for at, locate in ways.items()}
        if len(files) > 1:
            raise InputError(
                f"{columns.file}: the columns {some(map(columns.name, ways))} each name files, and any could "
                "be the input. Choose with --path-column"
            )
    at = min(ways)
    if not chosen and all(map(str.isdecimal, filter(None, columns.values(at)))):
        _require_numbered_files(columns, at, finder)
    return at, ways[at]


def _ways_to_files(columns: Columns, finder: Finder, among: list[int], step: int) -> dict[int, Locate]:
    """Return the columns that name over half as many existing files as the best of them does."""
    ways = {at: finder.way_to(columns.file.parent, columns.values(at)[::step]) for at in among}
    most = max((count for _, count in ways.values()), default=0)
    return {at: locate for at, (locate, count) in ways.items() if 2 * count > most}


def _require_numbered_files(columns: Columns, at: int, finder: Finder) -> None:
    """Refuse a column of numbers that may only count the rows. Those fit files such as `1.jpg` by chance."""

    def refusal(reason: str) -> InputError:
        return InputError(
            f"{columns.file}: column {columns.name(at)} may only count the rows, as {reason}. If its "
            "numbers do name the files, say so with --path-column"
        )

    for other in columns.filled:
        cell = columns.values(other)[0]
        is_of_files = is_media(cell) or _PATH_TITLE.fullmatch(columns.title(other))
        if other != at and is_of_files and not finder.knows(cell):
            raise refusal(f"column {columns.name(other)} names files that are not there, such as {cell}")
    numbers = sorted(filter(None, columns.values(at)), key=float)
    for number in (numbers[0], numbers[-1]):
        if not finder.knows(number):
            raise refusal(f"no file has the number {number}")
