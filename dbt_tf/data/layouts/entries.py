"""Which file has which class, before any file is opened."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbt_tf.data.folders import ImageFiles
from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.formats.images import Images, decode
from dbt_tf.data.names import IMAGE, SOUND, kind_of
from dbt_tf.data.screening import Screened, screen_images, screen_sounds
from dbt_tf.utils.errors import InputError

_MOST_OF_OTHER_KIND = 0.25
_MEASURED = 25


class Entry(NamedTuple):
    """`split` is empty where nothing says which. `group` is from the column that `--group` names."""

    split: str
    label: str
    path: str
    group: str = ""


@dataclass
class Reading:
    """One way to understand some files, in words and as an entry for each. `notes` count the rest."""

    layout: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def has_splits(self) -> bool:
        return any(entry.split not in ("", "train") for entry in self.entries)


@dataclass(frozen=True)
class Listing:
    """What a layout finds at `path`: files, each with a split, a class and, if asked for, a group.

    `noise` has the folders that it brings along as background.
    """

    path: Path
    files: Images | SoundFiles
    splits: np.ndarray
    labels: np.ndarray
    layout: str
    notes: list[str]
    warnings: Sequence[str] = ()
    groups: np.ndarray | None = None
    noise: tuple[Path, ...] = ()

    @classmethod
    def of_files(cls, path: Path, root: Path, reading: Reading, group: str | None = None) -> Listing:
        """The entries' paths are relative to `root`, or absolute, and are all of images or all of sounds."""
        if not (entries := sorted(x._replace(split=x.split or "train") for x in reading.entries)):
            raise InputError(
                " ".join([f"{path}: gives no labelled file.", *reading.warnings, *reading.notes])
            )
        splits, labels, paths, _ = map(list, zip(*entries, strict=True))
        is_sound = kind_of(paths[0]) == SOUND
        return cls(
            path,
            SoundFiles(root, paths, np.zeros(len(paths), np.int64)) if is_sound else ImageFiles(root, paths),
            np.array(splits),
            np.array(labels, object),
            reading.layout,
            reading.notes,
            reading.warnings,
            _groups(entries, group) if group else None,
        )

    @property
    def is_sound(self) -> bool:
        return isinstance(self.files, SoundFiles)

    def select(self, at: np.ndarray) -> Listing:
        groups = None if self.groups is None else self.groups[at]
        return replace(
            self, files=self.files.select(at), splits=self.splits[at], labels=self.labels[at], groups=groups
        )

    def typical_side(self) -> int:
        """The median of the shorter side, over some of the images."""
        images = self.files
        assert isinstance(images, Images)
        spread = np.unique(np.linspace(0, len(images) - 1, _MEASURED).astype(int))
        decoded = (decode(images.read(index)) for index in spread if not images.problem(index))
        sides = sorted(min(pixels.shape[:2]) for pixels in decoded if pixels is not None)
        return sides[len(sides) // 2] if sides else 0

    def screen(self, image_size: int | None, seconds: int | None = None) -> Screened[Any]:
        if isinstance(self.files, Images):
            return screen_images(self.files, image_size, self.path)
        return screen_sounds(self.files.root, list(self.files.paths), self.path, seconds=seconds)


def main_kind(paths: Sequence[str], source: Path) -> str:
    """Images or sound. A few of the other kind, such as cover pictures, do not count."""
    counts = Counter(filter(None, map(kind_of, paths)))
    if min(counts[IMAGE], counts[SOUND]) > _MOST_OF_OTHER_KIND * counts.total():
        image, sound = (next(path for path in paths if kind_of(path) == kind) for kind in (IMAGE, SOUND))
        raise InputError(
            f"{source}: has {counts[IMAGE]:,} images and {counts[SOUND]:,} sounds, such as {image} and "
            f"{sound}, but a model takes one kind. Give a folder or a table of only those"
        )
    return counts.most_common(1)[0][0] if counts else IMAGE


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def whole(label: str) -> str:
    """A spreadsheet writes 1 as 1.0 once its column has had a gap."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0+", label)) else label


def left_out(paths: Sequence[str], why: str) -> list[str]:
    """A note, if there is anything to note."""
    return [f"Left out {len(paths):,} file(s) {why}, such as {paths[0]}."] if paths else []


def some(names: Iterable[str], most: int = 6) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def captured(pattern: re.Pattern[str], path: str) -> str:
    """What its parentheses catch, or without any, what it matches. Empty if that is nothing."""
    match = pattern.search(composed(path))
    return "" if match is None else "/".join(filter(None, match.groups())) if pattern.groups else match[0]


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
    return np.array([name.casefold() for name in found], object)
