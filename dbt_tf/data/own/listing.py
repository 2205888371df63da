"""Which file has which class, before any file is opened."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dbt_tf.data.names import IMAGE_SUFFIXES, SPLIT_NAMES
from dbt_tf.errors import InputError

IMAGE, SOUND = "image", "sound"
SUFFIXES = {IMAGE: (*IMAGE_SUFFIXES, ".jfif"), SOUND: (".flac", ".mp3", ".ogg", ".wav")}
FORMATS = {IMAGE: "JPEG, PNG, WebP, BMP, TIFF, PPM", SOUND: "WAV, FLAC, Ogg, MP3"}
SPLITS = {**SPLIT_NAMES, "training": "train", "testing": "test"}

_MOST_OF_OTHER_KIND = 0.25


class Entry(NamedTuple):
    split: str
    label: str
    path: str


@dataclass(frozen=True)
class Listing:
    """Paths are relative to `root`, or absolute. `notes` count what was passed over."""

    root: Path
    kind: str
    entries: list[Entry]
    notes: list[str]


def kind_of(path: str) -> str | None:
    return next((kind for kind, suffixes in SUFFIXES.items() if path.lower().endswith(suffixes)), None)


def main_kind(paths: Iterable[str], source: Path) -> str:
    """Images or sound. A few of the other kind, such as cover pictures, do not count."""
    counts = Counter(filter(None, map(kind_of, paths)))
    if min(counts[IMAGE], counts[SOUND]) > _MOST_OF_OTHER_KIND * counts.total():
        raise InputError(
            f"{source}: has {counts[IMAGE]:,} images and {counts[SOUND]:,} sounds, but a model takes one kind"
        )
    return counts.most_common(1)[0][0]


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def left_out(paths: list[str], why: str) -> list[str]:
    """A note, if there is anything to note."""
    return [f"Left out {len(paths):,} file(s) {why}, such as {paths[0]}."] if paths else []
