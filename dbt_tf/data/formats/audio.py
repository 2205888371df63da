"""Numbered collections of sound. Whatever its rate and channels, it is read as mono at 16 kHz.

Samples are floats on the scale of 16-bit integers, so 1 is the least step that a CD can hold.
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TypeGuard

import numpy as np

from dbt_tf.data.formats.sound_files import Mono, header, read_mono
from dbt_tf.utils.fingerprints import digest, files_digest
from dbt_tf.utils.progress import with_progress

RATE = 16_000
FULL_SCALE = 32_768
SAMPLES_AT_ONCE = 30 * RATE  # in a batch of clips


class Sounds(ABC):
    """Sounds that can be read in any order, from several threads. `lengths` are in samples."""

    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @abstractmethod
    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        """Return the samples from `start`: `count` of them, or fewer if the sound ends before."""

    def name(self, index: int) -> str:
        return f"clip {index}"

    def rate(self, index: int) -> int:
        """Return the rate that it had before it was brought to 16 kHz."""
        return RATE

    @abstractmethod
    def select(self, indices: np.ndarray) -> Sounds: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of content and order, which does not depend on where the data is mounted."""


class SoundFiles(Sounds):
    """Sound files, whose `paths` are relative to `root`. Without `lengths`, each header is read for them.

    With `spans`, each sound is the stretch of its file from a start to an end, in seconds.
    """

    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        lengths: np.ndarray | None = None,
        spans: np.ndarray | None = None,
    ) -> None:
        self.root, self.paths, self.spans = root, paths, spans
        self.lengths = self._measure() if lengths is None else lengths

    @classmethod
    def unmeasured(cls, root: Path, paths: Sequence[str], spans: np.ndarray | None = None) -> SoundFiles:
        """Return files that have not been opened yet, and so have lengths of 0."""
        return cls(root, paths, np.zeros(len(paths), np.int64), spans)

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        return self.read_with_remark(index, start, count).samples

    def read_with_remark(self, index: int, start: int = 0, count: int | None = None) -> Mono:
        rate = self.rate(index)
        samples, remark = self.read_frames(index, start * rate // RATE, count and -(-count * rate // RATE))
        return Mono(resampled(samples * FULL_SCALE, rate, RATE)[:count], remark)

    def read_frames(self, index: int, first: int, count: int | None) -> Mono:
        """Return the sound as `read_mono` does, at the file's own rate."""
        if self.spans is not None:
            begin, end = (round(seconds * self.rate(index)) for seconds in self.spans[index].tolist())
            first += begin
            count = max(min(end - first, count or end), 0)
        return read_mono(self.root / self.paths[index], first, count)

    def stated_length(self, index: int) -> int:
        """Return the length that the sound's span or its file's header gives."""
        if self.spans is None:
            return header_length(self.root / self.paths[index])
        return round((self.spans[index, 1] - self.spans[index, 0]) * RATE)

    def rate(self, index: int) -> int:
        return header(self.root / self.paths[index]).rate

    def name(self, index: int) -> str:
        span = "" if self.spans is None else " ({:.2f} to {:.2f} s)".format(*self.spans[index])
        return f"{self.root / self.paths[index]}{span}"

    def select(self, indices: np.ndarray) -> SoundFiles:
        spans = None if self.spans is None else self.spans[indices]
        return SoundFiles(self.root, [self.paths[index] for index in indices], self.lengths[indices], spans)

    def fingerprint(self) -> str:
        names = "\0".join(path.rpartition("/")[2] for path in self.paths)
        return digest(digest(names, self.lengths.astype("<i8")), self._content)

    @functools.cached_property
    def _content(self) -> str:
        if self.spans is None:
            return files_digest(self.root, self.paths)
        return digest(files_digest(self.root, list(dict.fromkeys(self.paths))), self.spans.astype("<f8"))

    def _measure(self) -> np.ndarray:
        rows = with_progress(range(len(self.paths)), len(self.paths), f"{self.root}: checking sound files")
        return np.array([self.stated_length(row) for row in rows], np.int64)


class Clips(Sounds):
    """Sounds in memory."""

    def __init__(self, clips: Sequence[np.ndarray]) -> None:
        self.clips = clips
        self.lengths = np.array([len(clip) for clip in clips], np.int64)

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        return self.clips[index][start:][:count]

    def select(self, indices: np.ndarray) -> Clips:
        return Clips([self.clips[index] for index in indices])

    def fingerprint(self) -> str:
        return digest(digest(self.lengths.astype("<i8")), digest(*self.clips))


class Together(Sounds):
    """The sounds of several collections, one collection after another, or those of them in `order`."""

    def __init__(self, parts: Sequence[Sounds], order: np.ndarray | slice = slice(None)) -> None:
        self._parts = parts
        self._order = np.arange(sum(map(len, parts)))[order]
        self.lengths = np.concatenate([part.lengths for part in parts])[order]

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        part, index = self._place(index)
        return part.read(index, start, count)

    def name(self, index: int) -> str:
        part, index = self._place(index)
        return part.name(index)

    def rate(self, index: int) -> int:
        part, index = self._place(index)
        return part.rate(index)

    def select(self, indices: np.ndarray) -> Together:
        return Together(self._parts, self._order[indices])

    def fingerprint(self) -> str:
        return digest(*(part.fingerprint() for part in self._parts if len(part)), self._order.astype("<i8"))

    def _place(self, index: int) -> tuple[Sounds, int]:
        index = int(self._order[index])
        for part in self._parts[:-1]:
            if index < len(part):
                return part, index
            index -= len(part)
        return self._parts[-1], index


def resampled(samples: np.ndarray, old: int, new: int) -> np.ndarray:
    if old == new or not len(samples):
        return samples
    from scipy.signal import resample_poly  # which takes longer to import than a photo takes to answer

    return resample_poly(samples, new, old)


def header_length(path: Path) -> int:
    found = header(path)
    return math.ceil(found.frames * RATE / found.rate)


def long_sounds(sounds: Sounds, seconds: int) -> list[str]:
    """Return a note, if any sound is too long to score whole."""
    count = int((sounds.lengths > seconds * RATE).sum())
    return [f"{count:,} sound(s) are scored on their first {seconds} s."] if count else []


def is_one_batch(rows: object) -> TypeGuard[Clips]:
    """Return whether these are a few sounds of one length, as windows are."""
    return isinstance(rows, Clips) and not np.ptp(rows.lengths) and rows.lengths.sum() <= SAMPLES_AT_ONCE
