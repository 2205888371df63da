"""Reads labelled stretches of recordings: Audacity's labels, Raven's selections, and tables of times.

A table has the columns `start` and `end`, `onset` and `offset`, or a start and a `duration`. Without titles,
the times are the two columns after the file. A title may give a unit, as `start_ms` or `start_sample` does.

A file without a column of recordings is named after its own recording, as `night.txt`, `night_labels.txt` and
`night.Table.1.selections.txt` are after `night.wav`. A point in Audacity stands for the second around it. In
Raven, the label is in the column that the user added, and the views of one selection count once.

If each file has one row and is as long as its stretch, as in UrbanSound8K, the files are plain clips.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.formats.tables import Columns, first_lines, plain, read_table
from dbt_tf.data.layouts.entries import Span
from dbt_tf.data.layouts.finder import Finder, original_path
from dbt_tf.data.names import SOUND, kind_of, words
from dbt_tf.utils.errors import InputError, shortened

_STARTS, _ENDS, _DURATIONS = {"start", "begin", "onset"}, {"end", "stop", "offset"}, {"duration", "length"}
_UNITS = {
    **dict.fromkeys(("min", "mins", "minutes"), "min"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sample", "samples"), "samples"),
}
_FILLERS = {"s", "sec", "secs", "second", "seconds", "hh", "mm", "ss", "in", "t"}
_TIME = re.compile(r"((\d+:){0,2}\d+([.,]\d*)?|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+|\d{1,3}(\.\d+)?")
_AUDACITY_LINE = re.compile(r"-?\d+[.,]\d+\t-?\d+[.,]\d+\t[^\t]*")
_RAVEN_TITLE = re.compile(r"selection|view|channel|(begin|end) .*|.*\(.*\)")  # all but the user's own
_LABEL_WORD = r"(labels?([ _-]?track)?|annotations?|selections?([ _-]?table)?)"
_AROUND_THE_NAME = re.compile(rf"^{_LABEL_WORD}([ ._-]+|$)|[ ._-]+{_LABEL_WORD}$", re.IGNORECASE)
_MOST_BLANK_BYTES = 16  # a byte order mark, and a few line ends
_LEAST_SECONDS = 0.01
_MOST_PAST_THE_END = 1  # in seconds, as times may have been rounded
_SAME_LENGTH = 0.05  # in seconds


class Times(NamedTuple):
    """The columns that give each row's stretch. With `is_duration`, `end` counts from the start."""

    start: int
    end: int
    is_duration: bool = False

    @classmethod
    def titled(cls, titles: Sequence[str], loosely: bool = False) -> Times | None:
        """Return the columns with titles such as `start` and `end_ms`, or `offset` and `duration`.

        Args:
            loosely: Allows other words in a title, as in `call_start`.
        """
        each = [set(_words(title)) - _FILLERS - _UNITS.keys() for title in titles]

        def first(names: set[str], but: int | None = None) -> int | None:
            fitting = (at for at, x in enumerate(each) if x & names and (loosely or x <= names))
            return next((at for at in fitting if at != but), None)

        start = first(_STARTS)
        end, duration = first(_ENDS, but=start), first(_DURATIONS)
        if start is not None and end is not None:
            return cls(start, end)
        start = first({"offset"}) if start is None else start
        return None if start is None or duration is None else cls(start, duration, is_duration=True)

    @classmethod
    def of(cls, columns: Columns, path_at: int) -> Times | None:
        """Return the columns of times. If files recur, vague titles will do, or a place after the files."""
        times = cls.titled(columns.header)
        if times and times.start in columns.filled:
            return times
        if len(set(columns.values(path_at))) == len(columns.rows):
            return None
        timed = {at for at in columns.filled if _is_time(columns.values(at)[0])}
        if columns.header:
            return cls.titled([x if at in timed else "" for at, x in enumerate(columns.header)], loosely=True)
        if {path_at + 1, path_at + 2} <= timed and columns.width > 3:
            return cls(path_at + 1, path_at + 2)
        return None

    def without_labels(self, columns: Columns) -> set[int]:
        """Return these columns, those that Raven fills by itself, and its empty ones beside a `Species`."""
        found = {self.start, self.end}
        if _is_ravens(columns.header):
            found.update(at for at in range(columns.width) if _RAVEN_TITLE.fullmatch(columns.title(at)))
            if "species" in map(columns.title, columns.filled):
                found.update(at for at in range(columns.width) if at not in columns.filled)
        return found

    def spans(self, columns: Columns, files: dict[int, Path]) -> dict[int, Span]:
        """Return the stretch of each numbered row that has times, or none if the files are clips already.

        A clip is as long as its stretch, whose times are those in a recording that is not there.
        """
        offset_at = columns.named("File Offset (s)")
        if _is_ravens(columns.header) and offset_at is None and len(set(files.values())) > 1:
            raise InputError(
                f"{columns.file}: Raven's times run on from one file to the next. Add its measurement "
                "File Offset (s) to the table"
            )
        self._refuse_thousands(columns)
        spans, lengths = {}, {}
        for number, file in files.items():
            if not columns.values(self.start)[number] and not columns.values(self.end)[number]:
                continue
            rate, lengths[number] = _rate_and_seconds(file)
            start, end = (_seconds(columns, at, number, rate) for at in (self.start, self.end))
            duration = end if self.is_duration else end - start
            start = start if offset_at is None else _seconds(columns, offset_at, number, rate)
            spans[number] = (round(start, 6), round(start + duration, 6))

        readable = [n for n in spans if lengths[n] < math.inf]
        whole = [n for n in readable if abs(spans[n][1] - spans[n][0] - lengths[n]) <= _SAME_LENGTH]
        beyond = [n for n, (a, b) in spans.items() if a >= lengths[n] or b > lengths[n] + _MOST_PAST_THE_END]
        one_each = len({(files[n], span) for n, span in spans.items()}) == len({files[n] for n in spans}) > 1
        are_clips = (beyond and 2 * len(whole) > len(readable)) or whole == readable
        if one_each and are_clips:
            return {}
        for number, (start, end) in spans.items():
            if end != start and end - start < _LEAST_SECONDS:
                raise columns.rows[number].error(
                    f"its stretch from {start:g} to {end:g} s must last at least {_LEAST_SECONDS} s"
                )
        if beyond:
            number = beyond[0]
            raise columns.rows[number].error(
                f"its stretch ends at {spans[number][1]:g} s, but {files[number].name} has "
                f"{lengths[number]:.6g} s. If the times are not seconds, title them as in start_ms or "
                "start_sample. If they are not times in this file, delete their columns"
            )
        return spans

    def _refuse_thousands(self, columns: Columns) -> None:
        """Refuse 1,250 among times such as 980 or 12.5, where its comma may not be a decimal one."""
        cells = columns.values(self.start) + columns.values(self.end)
        with_comma = [cell for cell in cells if "," in cell]
        if 0 < len(with_comma) < len(cells) and all(map(_IN_THOUSANDS.fullmatch, cells)):
            raise InputError(
                f"{columns.file}: the comma in {with_comma[0]} could mark decimals or thousands. Write the "
                "times with a decimal point, and nothing between the thousands"
            )


def holds_stretches(file: Path, finder: Finder) -> bool:
    """Return whether a text has stretches near its top, whatever titles or remarks precede them.

    They are times below titles such as `start` and `end`, lines as Audacity writes them, or in a file
    that is named after a recording, two times and a word.
    """
    lines = first_lines(file) if finder.has_sound() else []
    if any(map(_AUDACITY_LINE.fullmatch, lines)):
        return True
    for separator in "\t;,| ":
        rows = [[cell.strip(' "') for cell in line.split(separator)] for line in lines if separator in line]
        timed = list(filter(_has_two_times, rows))
        if timed and any(map(Times.titled, rows)):
            return True
        # Without tabs, numbers alone are more likely measurements than stretches with numbered classes.
        labelled = (cells for cells in timed if separator == "\t" or not _is_time(cells[-1]))
        if any(_has_two_times(cells[:2]) for cells in labelled) and is_named_after_a_recording(file, finder):
            return True
    return False


def labels_of_a_recording(file: Path, finder: Finder) -> Columns | None:
    """Return the stretches in a file that is named after its recording, whose path becomes a first column.

    Return None for any other text, such as a table of stretches that names the recordings itself.
    """
    if not holds_stretches(file, finder):
        return None
    remarks, titles, rows = _titles_and_rows(file)
    if not rows or any(kind_of(original_path(cell)) == SOUND for cell in rows[0].cells):
        return None
    names, recording = _recordings_names(file), recording_of(file, finder)
    if not recording and len(titles) > 3 and not _is_ravens(titles):  # a column may hold ids
        return None
    if not recording and not names[-1]:  # as for labels.txt
        recording = finder.only_sound_beside(file)
    if not recording:
        raise InputError(
            f"{file}: labels stretches, but no recording is called {names[-1] or file.stem}. Name it after "
            "its recording, as night.txt for night.wav"
        )
    return Columns(["file", *titles], [row._replace(cells=[recording, *row.cells]) for row in rows], remarks)


def is_blank(file: Path, finder: Finder) -> bool:
    """Return whether a text is named after a recording, and holds at most the titles of stretches."""
    if not (file.is_file() and is_named_after_a_recording(file, finder)):
        return False
    if lines := first_lines(file):
        above = takewhile(lambda line: not any(Times.titled(line.split(x)) for x in "\t;,| "), lines)
        from_titles = lines[len(list(above)) :]
        return bool(from_titles) and not re.search(r"\d", "".join(from_titles[1:]))
    return file.stat().st_size <= _MOST_BLANK_BYTES  # or it is a text in another script


def recording_of(file: Path, finder: Finder) -> str | None:
    """Return the recording after which a text is named."""
    return next(filter(None, (finder.nearest(name, file) for name in _recordings_names(file))), None)


def is_named_after_a_recording(file: Path, finder: Finder) -> bool:
    return finder.has_sound() and any(map(finder.knows, _recordings_names(file)))


def _recordings_names(file: Path) -> list[str]:
    """Return what the recording of `night.Table.1.selections.txt` may be called, down to `night`."""
    cuts = [match.start() for match in re.finditer(r"\.[a-zA-Z]", file.name)]
    stems = [file.name[:cut] for cut in reversed(cuts)] or [file.name]
    return [name for stem in stems for name in (stem, _AROUND_THE_NAME.sub("", stem))]


def _titles_and_rows(file: Path) -> tuple[list[TextRow], list[str], list[TextRow]]:
    """Return the remarks at the top of a file of stretches, the titles of its columns, and its rows."""
    rows = read_table(file, _has_two_times)
    rows = [row for row in rows if row.cells[0] != "\\"]  # Audacity's frequencies of the label above
    start = next((number for number, row in enumerate(rows) if _has_two_times(row.cells)), 0)
    for number in reversed(range(start)):
        if Times.titled(rows[number].cells):
            return rows[:number], rows[number].cells, rows[number + 1 :]
    # A line that is no more than mistyped must be refused as a row, and not pass as a remark.
    start = next((number for number, row in enumerate(rows[:start]) if _is_mistyped(row.cells)), start)
    return rows[:start], ["start", "end", "label"], rows[start:]


def _is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def _has_two_times(cells: list[str]) -> bool:
    return sum(map(_is_time, cells)) > 1


def _is_mistyped(cells: list[str]) -> bool:
    """Return whether a line is a label with a bad time, such as `n/a 2 owl` or `1m3s 1m5s owl`."""
    has_one_time = any(map(_is_time, cells[:2])) and any(cells[2:])
    return has_one_time or bool(re.match(r"-?\.?\d\S*\s+-?\.?\d", " ".join(cells)))


def _is_ravens(titles: Sequence[str]) -> bool:
    return {"selection", "begin time (s)"} <= set(map(plain, titles))


def _words(title: str) -> list[str]:
    return words(re.sub("(?i)time|stamp", " ", title))


def _seconds(columns: Columns, at: int, number: int, rate: int) -> float:
    cell = columns.values(at)[number]
    if not _is_time(cell):
        raise columns.rows[number].error(
            f"column {columns.name(at)} must hold a time such as 83.5 or 1:23.5, not {shortened(repr(cell))}"
        )
    parts = [float(part) for part in cell.replace(",", ".").split(":")]
    if len(parts) > 1:
        return sum(part * 60**place for place, part in enumerate(reversed(parts)))
    unit = next((_UNITS[word] for word in _words(columns.name(at)) if word in _UNITS), "s")
    return parts[0] * {"s": 1, "min": 60, "ms": 1 / 1000, "samples": 1 / rate}[unit]


def _rate_and_seconds(file: Path) -> tuple[int, float]:
    try:
        found = header(file)
    except InputError:  # it is reported with the other unreadable files
        return 1, math.inf
    return found.rate, found.frames / found.rate
