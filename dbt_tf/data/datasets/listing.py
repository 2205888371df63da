"""Which file has which class, before any file is opened."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbt_tf.data.datasets.folders import ImageFiles
from dbt_tf.data.datasets.screening import Screened, screen_images, screen_sounds
from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.formats.images import Images, decode
from dbt_tf.data.names import IMAGE_SUFFIXES, SPLIT_NAMES
from dbt_tf.utils.errors import InputError

IMAGE, SOUND = "image", "sound"
SUFFIXES = {IMAGE: (*IMAGE_SUFFIXES, ".jfif"), SOUND: (".flac", ".mp3", ".ogg", ".wav")}
FORMATS = {IMAGE: "JPEG, PNG, WebP, BMP, TIFF, PPM", SOUND: "WAV, FLAC, Ogg, MP3"}
SPLITS = {**SPLIT_NAMES, "training": "train", "testing": "test"}

_MOST_OF_OTHER_KIND = 0.25
_MEASURED = 25


class Entry(NamedTuple):
    split: str
    label: str
    path: str


@dataclass(frozen=True)
class Listing:
    """What a layout finds at `path`: files, each with a split and a class. `notes` count the rest."""

    path: Path
    files: Images | SoundFiles
    splits: np.ndarray
    labels: np.ndarray
    notes: list[str]

    @classmethod
    def of_files(cls, path: Path, root: Path, entries: Iterable[Entry], notes: list[str]) -> Listing:
        """The entries' paths are relative to `root`, or absolute, and are all of images or all of sounds."""
        splits, labels, paths = map(list, zip(*sorted(entries), strict=True))
        is_sound = kind_of(paths[0]) == SOUND
        files = (
            SoundFiles(root, paths, np.zeros(len(paths), np.int64)) if is_sound else ImageFiles(root, paths)
        )
        return cls(path, files, np.array(splits), np.array(labels, object), notes)

    @property
    def is_sound(self) -> bool:
        return isinstance(self.files, SoundFiles)

    def select(self, indices: np.ndarray) -> Listing:
        return Listing(
            self.path, self.files.select(indices), self.splits[indices], self.labels[indices], self.notes
        )

    def typical_side(self) -> int:
        """The median of the shorter side, over some of the images."""
        images = self.files
        assert isinstance(images, Images)
        spread = np.unique(np.linspace(0, len(images) - 1, _MEASURED).astype(int))
        decoded = (decode(images.read(index)) for index in spread if not images.problem(index))
        sides = sorted(min(pixels.shape[:2]) for pixels in decoded if pixels is not None)
        return sides[len(sides) // 2] if sides else 0

    def screen(self, image_size: int | None) -> Screened[Any]:
        if isinstance(self.files, Images):
            return screen_images(self.files, image_size, self.path)
        return screen_sounds(self.files.root, list(self.files.paths), self.path)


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
