"""Numbered collections of sound. Whatever its rate and channels, it is read as mono at 16 kHz.

Samples are floats on the scale of 16-bit integers, so 1 is the least step that a CD can hold.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import find_files
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, with_progress

RATE = 16_000
FULL_SCALE = 32_768
MAX_RATE = 384_000
MAX_SECONDS = 3600

_SUFFIXES = (".flac", ".wav")


class Sounds(ABC):
    """Sounds that can be read in any order, from several threads. `lengths` are in samples."""

    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @abstractmethod
    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        """The samples from `start`: `count` of them, or fewer if the sound ends before."""

    @abstractmethod
    def select(self, indices: np.ndarray) -> Sounds: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that does not depend on where the data is mounted."""


class SoundFiles(Sounds):
    """Opening checks every file's header."""

    def __init__(self, root: Path, paths: Sequence[str], lengths: np.ndarray | None = None) -> None:
        self.root, self.paths = root, paths
        self.lengths = self._measure() if lengths is None else lengths

    def read(self, index: int, start: int = 0, count: int | None = None) -> np.ndarray:
        path = self.root / self.paths[index]
        try:
            with soundfile.SoundFile(path) as file:
                rate = file.samplerate
                file.seek(start * rate // RATE)
                channels = file.read(-1 if count is None else -(-count * rate // RATE), "float32", True)
        except soundfile.SoundFileError as error:
            raise InputError(f"{path}: not readable sound. It may be truncated") from error
        if not np.isfinite(samples := channels.mean(axis=1) * FULL_SCALE).all():
            raise InputError(f"{path}: holds samples that are not finite")
        return (samples if rate == RATE else resample_poly(samples, RATE, rate))[:count]

    def name(self, index: int) -> str:
        return str(self.root / self.paths[index])

    def select(self, indices: np.ndarray) -> SoundFiles:
        return SoundFiles(self.root, [self.paths[index] for index in indices], self.lengths[indices])

    def fingerprint(self) -> str:
        return digest("\0".join(path.rpartition("/")[2] for path in self.paths), self.lengths.astype("<i8"))

    def _measure(self) -> np.ndarray:
        paths = with_progress(self.paths, len(self.paths), f"{self.root}: checking sound files")
        return np.array([header_length(self.root / path) for path in paths], np.int64)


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
        return digest(self.lengths.astype("<i8"))


def list_sounds(root: Path) -> tuple[list[str], list[str]]:
    """The sorted paths of the WAV and FLAC files at any depth below `root`, and those of all other files."""
    sounds, others = find_files(root, _SUFFIXES)
    if not sounds:
        rest = f", only other files such as {others[0]}" if others else ""
        raise InputError(f"{root}: holds no WAV or FLAC files{rest}, but this model takes sound")
    if others:
        say(f"{root}: {len(others):,} file(s) are hidden or not WAV or FLAC, such as {others[0]}")
    return sounds, others


def header_length(path: Path) -> int:
    try:
        header = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise InputError(f"{path}: not a readable sound file") from error
    if not header.frames:
        raise InputError(f"{path}: holds no sound")
    if header.duration > MAX_SECONDS or header.samplerate > MAX_RATE:
        raise InputError(
            f"{path}: has {header.duration:,.0f} s at {header.samplerate:,} Hz. The limits are "
            f"{MAX_SECONDS:,} s and {MAX_RATE:,} Hz"
        )
    return math.ceil(header.frames * RATE / header.samplerate)


def long_sounds(sounds: Sounds, seconds: int) -> list[str]:
    """A note, if any sound is too long to score whole."""
    count = int((sounds.lengths > seconds * RATE).sum())
    return [f"{count:,} sound(s) are scored on their first {seconds} s."] if count else []
