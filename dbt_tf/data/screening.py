"""Reads every file through once, so that a bad one is left out before it can stop a run."""

from __future__ import annotations

import functools
import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dbt_tf.data.formats import first_edition
from dbt_tf.data.formats.audio import RATE, SoundFiles, Sounds, header_length
from dbt_tf.data.formats.image_files import Unreadable, read_image
from dbt_tf.data.formats.images import Crop, Images, Subset, resize
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import Pace, say

Rows = TypeVar("Rows", bound=Any)

MAX_UNREADABLE_SHARE = 0.05
MAX_HELD_BYTES = 2 << 30
MARKED_SECONDS = 30

_MARKED = MARKED_SECONDS * RATE
_ALWAYS_TOLERATED = 2
_AT_ONCE = 256


@dataclass(frozen=True)
class Screened(Generic[Rows]):
    """`kept` has the places that the readable `rows` had.

    Args:
        digests: A hash of each one's bytes, or for sound its samples. It decides the split.
        marks: A hash of each one's pixels or first samples, which its copies in other formats share.
        notes: What was decided in reading them.
    """

    rows: Rows
    kept: np.ndarray
    digests: list[str]
    marks: np.ndarray
    unreadable: list[str]
    notes: list[str]

    def warnings(self) -> list[str]:
        if not self.unreadable:
            return []
        shown = "; ".join(self.unreadable[:3]) + ("; and so on" if len(self.unreadable) > 3 else "")
        return [f"Left out {len(self.unreadable):,} unreadable file(s): {shown}."]


class _Read(NamedTuple):
    digest: str
    mark: int
    remark: str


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
    digests = np.zeros(len(images), "U32")

    def read(index: int) -> _Read:
        if problem := images.problem(index):
            raise InputError(f"{images.name(index)}: {problem}")
        try:
            pixels, remark = read_image(data := images.read(index))
        except Unreadable as error:
            raise InputError(f"{images.name(index)}: {error}") from error
        if held is not None:
            held[index] = resize(pixels, *held.shape[1:3])
        digests[index] = _hash(data)
        return _Read(digests[index], _mark(pixels), remark)

    with warnings.catch_warnings(action="ignore"):  # Pillow's, about sizes that we check ourselves
        return _screen(_Cached(images, np.arange(len(images)), held, digests), read, source, tolerant)


def screen_sounds(
    root: Path, paths: list[str], source: object, tolerant: bool = False, seconds: int | None = None
) -> Screened[SoundFiles]:
    """Reads only the first `seconds` of each, if those are given."""
    sounds, is_first = SoundFiles(root, paths, np.zeros(len(paths), np.int64)), editions.is_first()
    count = seconds and seconds * RATE

    def read(index: int) -> _Read:
        samples, remark = sounds.read_with_remark(index, count=count)
        if not len(samples):
            raise InputError(f"{sounds.name(index)}: holds no sound")
        opening = samples if len(samples) < _MARKED else sounds.read(index, count=_MARKED)
        if remark and is_first and not count:
            samples = first_edition.samples(root / paths[index])
        sounds.lengths[index] = header_length(root / paths[index]) if len(samples) == count else len(samples)
        return _Read(_hash(samples), _mark(opening), remark)

    return _screen(sounds, read, source, tolerant)


def some_marks(rows: Any, most: int) -> np.ndarray:
    """As `Screened.marks`, of evenly spaced rows. Made-up rows have none."""
    if not isinstance(rows, Images | Sounds):
        return np.zeros(0, np.uint64)
    read = rows.decode if isinstance(rows, Images) else functools.partial(rows.read, count=_MARKED)
    marks = []
    for index in np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int):
        with suppress(InputError):  # an unreadable file has no copy that could be scored
            marks.append(_mark(read(index)))
    return np.array(marks, np.uint64)


def _hash(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _mark(values: np.ndarray) -> int:
    return int(_hash(np.ascontiguousarray(values))[:16], 16) ^ len(values)


def _screen(rows: Any, read: Callable[[int], _Read], source: object, tolerant: bool) -> Screened[Any]:
    def attempt(index: int) -> _Read | InputError:
        try:
            return read(index)
        except InputError as error:
            return error

    found: dict[int, _Read] = {}
    unreadable: list[str] = []
    count, pace = len(rows), Pace(0)
    tolerated = min(count if tolerant else max(_ALWAYS_TOLERATED, MAX_UNREADABLE_SHARE * count), count - 1)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, count, _AT_ONCE):
            done = min(start + _AT_ONCE, count)
            for index, result in enumerate(pool.map(attempt, range(start, done)), start):
                if isinstance(result, _Read):
                    found[index] = result
                else:
                    unreadable.append(str(result))
            if len(unreadable) > tolerated:
                if count == 1:
                    raise InputError(unreadable[0])
                raise InputError(
                    f"{source}: {'at least ' * (done < count)}{len(unreadable):,} of {count:,} files cannot "
                    f"be read, such as {unreadable[0]}"
                )
            if pace.line_due(seconds=10):
                say(f"{source}: reading every file once, {pace.time_left(done, count)} left")
    for number, problem in enumerate(unreadable, start=1):
        say(f"left out, {number} of {len(unreadable)}: {problem}")
    kept, (digests, marks, remarks) = np.array(list(found)), zip(*found.values(), strict=True)
    change = " Earlier steps of this run may have read them otherwise." * editions.is_first()
    notes = [
        f"{times:,} file(s) {remark}, such as {rows.name(kept[remarks.index(remark)])}.{change}"
        for remark, times in Counter(filter(None, remarks)).items()
    ]
    return Screened(
        rows.select(kept), kept, list(map(str, digests)), np.array(marks, np.uint64), unreadable, notes
    )
