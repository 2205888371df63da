"""Reads every file through once, so that a bad one is left out before it can stop a run."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import numpy as np

from dbt_tf.data.datasets.folders import MAX_UNREADABLE_SHARE
from dbt_tf.data.datasets.labelled import Rows
from dbt_tf.data.formats.audio import SoundFiles, header_length
from dbt_tf.data.formats.images import Crop, Images, Subset, decode, resize
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import Pace, say

MAX_HELD_BYTES = 2 << 30

_ALWAYS_TOLERATED = 2
_AT_ONCE = 256


@dataclass(frozen=True)
class Screened(Generic[Rows]):
    """`kept` has the places that the readable `rows` had, and `digests` a hash of each one's bytes."""

    rows: Rows
    kept: np.ndarray
    digests: list[str]
    unreadable: list[str]

    def warnings(self) -> list[str]:
        if not self.unreadable:
            return []
        shown = "; ".join(self.unreadable[:3]) + ("; and so on" if len(self.unreadable) > 3 else "")
        return [f"Left out {len(self.unreadable):,} unreadable file(s): {shown}."]


@dataclass(frozen=True)
class _Cached(Subset):
    """Images that are in memory at a model's size, if they fit. Others of any size come from their files."""

    pixels: np.ndarray | None
    digests: np.ndarray

    def select(self, indices: np.ndarray) -> _Cached:
        return _Cached(self.whole, self.indices[indices], self.pixels, self.digests)

    def load(self, indices: Iterable[int], size: int, crop: Crop | None = None) -> np.ndarray:
        if self.pixels is None or crop or size != self.pixels.shape[1]:
            return super().load(indices, size, crop)
        return self.pixels[self.indices[list(indices)]]

    def fingerprint(self) -> str:
        return digest(*self.digests[self.indices])


def screen_images(
    images: Images, size: int | None, source: object, tolerant: bool = False
) -> Screened[Images]:
    """Holds the images in memory at `size`, as a large photo takes longer to decode than to train on."""
    fits = size is not None and len(images) * size * size * 3 <= MAX_HELD_BYTES
    held = np.zeros((len(images), size, size, 3), np.uint8) if size and fits else None

    def read(index: int) -> str:
        if problem := images.problem(index):
            raise InputError(f"{images.name(index)}: {problem}")
        if (pixels := decode(data := images.read(index))) is None:
            raise InputError(f"{images.name(index)}: truncated or damaged")
        if held is not None:
            held[index] = resize(pixels, *held.shape[1:3])
        return hashlib.sha256(data).hexdigest()[:32]

    with warnings.catch_warnings(action="ignore"):  # Pillow's, about sizes that we check ourselves
        digests, unreadable = _read_all(read, len(images), source, tolerant)
    kept = np.flatnonzero(digests != "")
    return Screened(_Cached(images, kept, held, digests), kept, digests[kept].tolist(), unreadable)


def screen_sounds(
    root: Path, paths: list[str], source: object, tolerant: bool = False
) -> Screened[SoundFiles]:
    sounds = SoundFiles(root, paths, np.zeros(len(paths), np.int64))

    def read(index: int) -> str:
        if not os.path.isfile(path := root / paths[index]):
            raise InputError(f"{path}: no such file")
        header_length(path)  # refuses a sound past the limits, before it fills the memory
        sounds.lengths[index] = len(samples := sounds.read(index))
        if not len(samples):
            raise InputError(f"{path}: holds no sound")
        return hashlib.sha256(samples.tobytes()).hexdigest()[:32]

    digests, unreadable = _read_all(read, len(paths), source, tolerant)
    kept = np.flatnonzero(digests != "")
    return Screened(sounds.select(kept), kept, digests[kept].tolist(), unreadable)


def _read_all(
    read: Callable[[int], str], count: int, source: object, tolerant: bool
) -> tuple[np.ndarray, list[str]]:
    """Each file's digest, which is empty if `read` refused it, and the reasons of those."""

    def attempt(index: int) -> str | InputError:
        try:
            return read(index)
        except InputError as error:
            return error

    digests: list[str] = []
    unreadable: list[str] = []
    pace = Pace(0)
    tolerated = min(count if tolerant else max(_ALWAYS_TOLERATED, MAX_UNREADABLE_SHARE * count), count - 1)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, count, _AT_ONCE):
            for result in pool.map(attempt, range(start, min(start + _AT_ONCE, count))):
                digests.append(result if isinstance(result, str) else "")
                unreadable += [str(result)] * (not digests[-1])
            if len(unreadable) > tolerated:
                if count == 1:
                    raise InputError(unreadable[0])
                least = "at least " if len(digests) < count else ""
                raise InputError(
                    f"{source}: {least}{len(unreadable):,} of {count:,} files cannot be read, such as "
                    f"{unreadable[0]}"
                )
            if pace.line_due(seconds=10):
                say(f"{source}: reading every file once, {pace.time_left(len(digests), count)} left")
    for number, problem in enumerate(unreadable, start=1):
        say(f"left out, {number} of {len(unreadable)}: {problem}")
    return np.array(digests), unreadable
