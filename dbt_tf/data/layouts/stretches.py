"""Reads the times of labelled stretches: in a table's columns, Audacity's labels or Raven's selections."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.formats.tables import read_table
from dbt_tf.data.layouts.columns import Columns
from dbt_tf.data.layouts.entries import Span
from dbt_tf.data.layouts.finder import Finder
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
_AUDACITY_LINE = re.compile(r"(-?\d+([.,]\d+)?\t){2}")
_RAVEN_TITLE = re.compile(r"selection|view|channel|(begin|end) .*|.*\(.*\)")  # all but the user's own
_AFTER_THE_NAME = re.compile(r"(\.Table\.\d+)?([._ -](selections|labels?|annotations?))?$", re.IGNORECASE)
_LEAST_SECONDS = 0.01
_MOST_PAST_THE_END = 1  # in seconds, as times may have been rounded
_SAME_LENGTH = 0.05  # in seconds


class BadStretches(InputError):
    """The table is clearly one of stretches, so no other reading of the folder may stand in for it."""


class Times(NamedTuple):
    """The columns that give each row's stretch. With `is_duration`, `end` counts from the start."""

    start: int
    end: int
    is_duration: bool = False

    @classmethod
    def titled(cls, titles: Sequence[str], loosely: bool = False) -> "Times | None":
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
    def of(cls, columns: Columns, path_at: int) -> "Times | None":
        """Return the columns of times. If files recur, vague titles will do, or a place after the files."""
        times = cls.titled(columns.header)
        if times and times.start in columns.filled:
            return times
        if len(set(columns.values(path_at))) == len(columns.rows):
            return None
        timed = {at for at in columns.filled if _TIME.fullmatch(columns.values(at)[0])}
        if columns.header:
            return cls.titled([x if at in timed else "" for at, x in enumerate(columns.header)], loosely=True)
        return (
            cls(path_at + 1, path_at + 2)
            if {path_at + 1, path_at + 2} <= timed and columns.width > 3
            else None
        )

    def without_labels(self, columns: Columns) -> set[int]:
        """Return these columns, and those that Raven fills by itself."""
        titles = map(columns.title, range(columns.width)) if _is_ravens(columns.header) else ()
        return {self.start, self.end, *(at for at, x in enumerate(titles) if _RAVEN_TITLE.fullmatch(x))}

    def spans(self, columns: Columns, files: dict[int, Path]) -> dict[int, Span]:
        """Return the stretch of each numbered row in its file, or none if the files are clips already.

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
            rate, lengths[number] = _rate_and_seconds(file)
            start, end = (_seconds(columns, at, number, rate) for at in (self.start, self.end))
            duration = end if self.is_duration else end - start
            start = start if offset_at is None else _seconds(columns, offset_at, number, rate)
            spans[number] = (round(start, 6), round(start + duration, 6))

        readable = [n for n in spans if lengths[n] < math.inf]
        whole = [n for n in readable if abs(spans[n][1] - spans[n][0] - lengths[n]) <= _SAME_LENGTH]
        beyond = [n for n, (a, b) in spans.items() if a >= lengths[n] or b > lengths[n] + _MOST_PAST_THE_END]
        one_each = len({(files[n], span) for n, span in spans.items()}) == len(set(files.values())) > 1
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


def may_label_a_recording(file: Path) -> bool:
    """Return whether a text starts with one of Audacity's labels, or with the titles of times."""
    line = _first_line(file)
    return bool(_AUDACITY_LINE.match(line) or Times.titled(re.split("[,;\t]", line)))


def labels_of_a_recording(file: Path, finder: Finder) -> Columns | None:
    """Return a table that is named after its recording, with that file's path as a new first column."""
    if not may_label_a_recording(file) or not finder.has_sound():
        return None
    if is_audacitys := bool(_AUDACITY_LINE.match(_first_line(file))):
        titles = ["start", "end", "label"]
        rows = read_table(file, lambda cells: len(cells) > 2 and all(map(_TIME.fullmatch, cells[:2])))
        rows = [row for row in rows if row.cells[0] != "\\"]  # the frequencies of the label above
    else:
        first, *rows = read_table(file, lambda cells: bool(Times.titled(cells)))
        titles = first.cells
    if not rows or any(kind_of(cell) == SOUND for cell in rows[0].cells):
        return None
    name = file.with_name(_AFTER_THE_NAME.sub("", file.stem) or file.stem)
    cell = name.relative_to(finder.root).as_posix()
    if path := finder.way_to(file.parent, [cell])[0](cell, rows[0], ""):
        return Columns(["file", *titles], [TextRow(file, row.line, [path, *row.cells]) for row in rows])
    if is_audacitys or _is_ravens(titles):
        raise BadStretches(
            f"{file}: labels stretches, but no recording is called {name.name}. Name it after its recording, "
            "as night.txt for night.wav"
        )
    return None


def _first_line(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            return text.read(4096).lstrip().partition("\n")[0]
    except OSError:  # such as a dead link
        return ""


def _is_ravens(titles: Sequence[str]) -> bool:
    return "Selection" in titles and "Begin Time (s)" in titles


def _words(title: str) -> list[str]:
    return words(re.sub("(?i)time|stamp", " ", title))


def _seconds(columns: Columns, at: int, number: int, rate: int) -> float:
    cell = columns.values(at)[number]
    if not _TIME.fullmatch(cell):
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
