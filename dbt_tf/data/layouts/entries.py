"""What the layouts of files share: an entry for each file, and the way from those to `Examples`."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.data.examples import SPLITS, Examples, numbered_names, root_of
from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.names import IMAGE, SOUND, kind_of
from dbt_tf.data.screening import MAX_UNREADABLE_SHARE
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.text import as_utf8

_MOST_OF_OTHER_KIND = 0.25

Span = tuple[float, float]  # a start and an end, in seconds


class Entry(NamedTuple):
    """A file, or a `span` of it. `split` is empty if nothing gives it. `group` is from `--group`'s column."""

    split: str
    label: str
    path: str
    span: Span | None = None
    group: str = ""

    @property
    def key(self) -> object:
        """What no other entry may share. A file has one label, but sounds of two classes can coincide."""
        return (self.path, self.span, self.label) if self.span else self.path


@dataclass
class Reading:
    """Some files with their labels, as a layout gives them.

    Args:
        layout: How they were found, in words.
        notes: What was left out or decided.
        missing: The files that a table names, but that do not exist.
        tables: The tables and lists in a folder that gave labels or splits.
        blank: The split of each recording that was checked, and holds no stretch.
    """

    layout: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    blank: dict[str, str] = field(default_factory=dict)

    @property
    def classes(self) -> set[str]:
        return {entry.label for entry in self.entries}

    @property
    def has_splits(self) -> bool:
        return any(entry.split not in ("", "train") for entry in self.entries)

    def require_files(self, table: Path) -> None:
        """Warn of a few missing files, and refuse more."""
        count, total = len(self.missing), len(self.missing) + len(self.entries)
        if self.missing and count > min(max(2, MAX_UNREADABLE_SHARE * total), total - 1):
            raise InputError(
                f"{table}: {count:,} of its {total:,} files are not in or near its folder, such as "
                f"{self.missing[0]}"
            )
        self.warnings += left_out(self.missing, "that are listed but do not exist")


def examples_of(source: Path, reading: Reading, group: str | None = None) -> Examples:
    """Return the table of a reading's files, sorted by split, class and path.

    The paths are relative to `source`, or to its folder if it is a file. All are images, or all sounds.
    """
    entries = sorted(entry._replace(split=entry.split or "train") for entry in reading.entries)
    if not entries:
        raise InputError(" ".join([f"{source}: gives no labelled file.", *reading.warnings, *reading.notes]))
    paths = [entry.path for entry in entries]
    labels, class_names = numbered_names([entry.label for entry in entries])
    spans = _spans(entries, reading) if entries[0].span else None
    return Examples(
        source,
        files_at(source, paths, spans),
        labels,
        np.array([SPLITS.index(entry.split) for entry in entries], np.uint8),
        class_names,
        groups=_groups(entries, group) if group else None,
        paths=paths,
        spans=spans,
        layout=reading.layout,
        notes=reading.notes,
        warnings=reading.warnings,
        blank={path: SPLITS.index(split or "train") for path, split in reading.blank.items()},
    )


def files_at(source: Path, paths: list[str], spans: np.ndarray | None = None) -> ImageFiles | SoundFiles:
    """Return the inputs of a table of files, without opening them."""
    if kind_of(paths[0]) == SOUND:
        return SoundFiles.unmeasured(root_of(source), paths, spans)
    return ImageFiles(root_of(source), paths)


def main_kind(paths: Sequence[str], source: Path) -> str:
    """Return IMAGE or SOUND. A few files of the other kind, such as cover pictures, do not count."""
    counts = Counter(filter(None, map(kind_of, paths)))
    if min(counts[IMAGE], counts[SOUND]) > _MOST_OF_OTHER_KIND * counts.total():
        image, sound = (next(path for path in paths if kind_of(path) == kind) for kind in (IMAGE, SOUND))
        raise InputError(
            f"{source}: has {counts[IMAGE]:,} images and {counts[SOUND]:,} sounds, such as {image} and "
            f"{sound}, but a model takes one kind. Give a folder or a table of only those"
        )
    return counts.most_common(1)[0][0] if counts else IMAGE


def composed(name: str) -> str:
    """Return the name in any locale alike, with each accent joined to its letter. macOS stores them apart."""
    return unicodedata.normalize("NFC", as_utf8(name))


def whole(label: str) -> str:
    """Return "1" for "1.0", which a spreadsheet writes once its column has had a gap."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0+", label)) else label


def left_out(paths: Sequence[str], why: str) -> list[str]:
    """Return a note on these files, or no note if there are none."""
    return [f"Left out {len(paths):,} file(s) {why}, such as {paths[0]}."] if paths else []


def some(names: Iterable[str], most: int = 6) -> str:
    """Return the first names as a text, with a count of the others."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def captured(pattern: re.Pattern[str], path: str) -> str:
    """Return what the pattern's parentheses catch in a path, or if it has none, what it matches."""
    match = pattern.search(composed(path))
    if match is None:
        return ""
    return "/".join(filter(None, match.groups())) if pattern.groups else match[0]


def _spans(entries: list[Entry], reading: Reading) -> np.ndarray:
    """Return the entries' spans, with a length for each point, and add the notes on them to `reading`."""
    spans = np.array([entry.span for entry in entries], float)
    recordings = len({entry.path for entry in entries})
    reading.notes.append(f"The examples are {len(spans):,} stretches of {recordings:,} recording(s).")
    if (is_point := spans[:, 0] == spans[:, 1]).any():
        spans[is_point] = np.maximum(spans[is_point] + np.array([-0.5, 0.5]), 0)
        reading.notes.append(f"{is_point.sum():,} are points, and are taken with the second around them.")
    mixed = []
    ends: dict[str, dict[str, float]] = defaultdict(dict)  # the latest so far, by recording and class
    for (start, end), entry in sorted(zip(spans.tolist(), entries, strict=True)):
        latest = ends[entry.path]
        if any(other_end > start for label, other_end in latest.items() if label != entry.label):
            mixed.append(f"{entry.path} at {start:g} s")
        latest[entry.label] = max(end, latest.get(entry.label, 0))
    if mixed:
        reading.warnings.append(
            f"{len(mixed):,} stretch(es) overlap one of another class, such as {mixed[0]}. Each stays an "
            "example of its own class, though a model gives one class at a time."
        )
    return spans


def _groups(entries: list[Entry], group: str) -> np.ndarray:
    if any(entry.group for entry in entries):
        found, problem = [entry.group for entry in entries], "has no value"
    else:
        try:
            pattern = re.compile(group)
        except re.error as error:
            raise InputError(
                f"--group {group}: is no table's column, nor a regular expression: {error}"
            ) from error
        found = [captured(pattern, entry.path) for entry in entries]
        problem = "is no table's column, and as a regular expression finds nothing"
    if lacking := [entry.path for entry, name in zip(entries, found, strict=True) if not name]:
        raise InputError(f"--group {group}: {problem} for {len(lacking):,} file(s), such as {lacking[0]}")
    return np.array([name.casefold() for name in found])
