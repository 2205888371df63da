"""Reads every file through once, so that a bad one is left out before it can stop a run."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.copies import Thumbnails, thumbnail
from dbt_tf.data.examples import R, Rows
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import RATE, SoundFiles, Sounds
from dbt_tf.data.formats.image_files import Unreadable, read_image
from dbt_tf.data.formats.images import Cached, Images
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, with_progress
from dbt_tf.utils.threads import in_threads

MAX_UNREADABLE_SHARE = 0.05
HASHED_SECONDS = 30  # of a sound, by which its copies are recognised

_HASHED_SAMPLES = HASHED_SECONDS * RATE
_ALWAYS_TOLERATED = 2
_CHECKED_EVERY = 256  # files, so that a small set is read to its end and gives an exact count


@dataclass(frozen=True)
class Screened(Generic[R]):
    """Inputs that have each been read.

    Args:
        source: Where they came from, as the user gave it.
        listed: All the inputs, readable or not.
        kept: The indices of the readable ones in `listed`.
        file_hashes: For each kept input, a hash of its bytes, or for sound of its samples.
        decoded_hashes: For each, a hash of its pixels or first samples, which its copies share.
        unreadable: The name and the problem of each input that was left out.
        notes: What was decided in reading them.
        thumbnails: For each kept input, if they were asked for.
    """

    source: str
    listed: R
    kept: np.ndarray
    file_hashes: NDArray[np.str_]
    decoded_hashes: NDArray[np.uint64]
    unreadable: list[str]
    notes: list[str]
    thumbnails: Thumbnails | None = None

    def __str__(self) -> str:
        return f"{self.source} ({len(self.kept):,} inputs)"

    @property
    def rows(self) -> R:
        """The readable inputs."""
        return self.listed.select(self.kept)  # type: ignore[return-value]

    def select(self, indices: np.ndarray) -> Self:
        return replace(
            self,
            kept=self.kept[indices],
            file_hashes=self.file_hashes[indices],
            decoded_hashes=self.decoded_hashes[indices],
            thumbnails=None if self.thumbnails is None else self.thumbnails[indices],
        )

    def warnings(self) -> list[str]:
        if not self.unreadable:
            return []
        shown = "; ".join(self.unreadable[:3]) + ("; and so on" if len(self.unreadable) > 3 else "")
        return [f"Left out {len(self.unreadable):,} unreadable file(s): {shown}."]


class _Read(NamedTuple):
    file_hash: str
    decoded_hash: int
    remark: str = ""
    thumbnail: np.ndarray | None = None


@dataclass(frozen=True)
class _Hashed(Cached):
    """Images whose fingerprint comes from the hashes that screening took, and needs no second reading."""

    file_hashes: NDArray[np.str_]

    def fingerprint(self) -> str:
        return digest(*self.file_hashes[self.indices])


def screen_images(
    images: Images,
    size: int | None,
    source: object,
    tolerant: bool = False,
    with_thumbnails: bool = False,
) -> Screened[Images]:
    """Decode every image. With a `size`, keep it in memory, as decoding takes longer than training on it.

    Args:
        tolerant: Accepts any number of unreadable files, as long as one is readable.
    """
    hashed = _Hashed(**vars(Cached.of(images, size)), file_hashes=np.zeros(len(images), "U32"))

    def read(index: int) -> _Read:
        if problem := images.problem(index):
            raise InputError(f"{images.name(index)}: {problem}")
        data = images.read(index)
        try:
            pixels, remark = read_image(data, images.white)
        except Unreadable as error:
            raise InputError(f"{images.name(index)}: {error}") from error
        hashed.keep(index, pixels)
        hashed.file_hashes[index] = content_hash(data)
        small = thumbnail(pixels) if with_thumbnails else None
        return _Read(hashed.file_hashes[index], _decoded_hash(pixels), remark, small)

    return _screen(hashed, read, source, tolerant)


def screen_sounds(
    root: Path,
    paths: Sequence[str],
    source: object,
    tolerant: bool = False,
    seconds: int | None = None,
    spans: np.ndarray | None = None,
    with_thumbnails: bool = False,
) -> Screened[SoundFiles]:
    """Decode every sound, or its first `seconds`, and measure its length."""
    sounds = SoundFiles.unmeasured(root, paths, spans)
    count = seconds and seconds * RATE

    def read(index: int) -> _Read:
        samples, remark = sounds.read_with_remark(index, count=count)
        if not len(samples):
            raise InputError(f"{sounds.name(index)}: holds no sound")
        opening = samples if len(samples) < _HASHED_SAMPLES else sounds.read(index, count=_HASHED_SAMPLES)
        sounds.lengths[index] = sounds.stated_length(index) if len(samples) == count else len(samples)
        small = thumbnail(opening) if with_thumbnails else None
        return _Read(content_hash(samples), _decoded_hash(opening), remark, small)

    return _screen(sounds, read, source, tolerant)


def screen_in_memory(rows: R, source: object) -> Screened[R]:
    """Hash inputs that came as arrays, so that their copies are recognised as those of files are."""
    return _screen(
        rows, lambda index: _Read("", _decoded_hash(_decoded(rows, index))), source, tolerant=False
    )


def marks_of(rows: Rows, most: int | None = None) -> tuple[NDArray[np.uint64], Thumbnails]:
    """Return the decoded hashes and the thumbnails of the readable rows. Those of plain arrays are empty.

    Args:
        most: Takes only so many evenly spaced rows.
    """

    def mark(index: int) -> tuple[int, np.ndarray] | None:
        try:
            decoded = _decoded(rows, index)
        except InputError:  # an unreadable file has no copy that could be scored
            return None
        small = np.zeros(0, np.uint8) if isinstance(rows, Arrays) else thumbnail(decoded)
        return _decoded_hash(decoded), small

    indices = np.linspace(0, len(rows) - 1, min(most or len(rows), len(rows))).round().astype(int)
    hashes, thumbnails = zip(*filter(None, in_threads(mark, indices)), strict=True)
    return np.array(hashes, np.uint64), np.stack(thumbnails)


def content_hash(content: bytes | np.ndarray) -> str:
    return hashlib.sha256(content).hexdigest()[:32]  # type: ignore[arg-type]


def _decoded(rows: Rows, index: int) -> np.ndarray:
    if isinstance(rows, Images):
        return rows.decode(index)
    if isinstance(rows, Sounds):
        return rows.read(index, count=_HASHED_SAMPLES)
    assert isinstance(rows, Arrays)
    return rows.values[index]


def _decoded_hash(values: np.ndarray) -> int:
    return int(content_hash(np.ascontiguousarray(values))[:16], 16) ^ len(values)


def _screen(rows: R, read: Callable[[int], _Read], source: object, tolerant: bool) -> Screened[R]:
    def attempt(index: int) -> _Read | InputError:
        try:
            return read(index)
        except InputError as error:
            return error

    count = len(rows)
    tolerated = min(count if tolerant else max(_ALWAYS_TOLERATED, MAX_UNREADABLE_SHARE * count), count - 1)
    found: dict[int, _Read] = {}
    unreadable: list[str] = []
    results = with_progress(in_threads(attempt, range(count)), count, f"{source}: reading every file once")
    for index, result in enumerate(results):
        if isinstance(result, _Read):
            found[index] = result
        else:
            unreadable.append(str(result))
        is_last = index + 1 == count
        if len(unreadable) > tolerated and (is_last or (index + 1) % _CHECKED_EVERY == 0):
            raise too_many(source, unreadable, count, all_tried=is_last)
    say_left_out(unreadable)

    kept = np.array(list(found))
    file_hashes, decoded_hashes, remarks, thumbnails = zip(*found.values(), strict=True)
    notes = notes_on({rows.name(row): remark for row, remark in zip(kept, remarks, strict=True) if remark})
    hashes = np.array(file_hashes), np.array(decoded_hashes, np.uint64)
    stacked = None if thumbnails[0] is None else np.stack(thumbnails)
    return Screened(str(source), rows, kept, *hashes, unreadable, notes, stacked)


def notes_on(remarks: Mapping[str, str]) -> list[str]:
    """Return a sentence for each kind of remark, from the remarks on some files by their names."""
    first = {remark: name for name, remark in reversed(list(remarks.items()))}
    return [f"{times:,} file(s) {x}, such as {first[x]}." for x, times in Counter(remarks.values()).items()]


def say_left_out(unreadable: Sequence[str]) -> None:
    for number, problem in enumerate(unreadable, start=1):
        say(f"left out, {number} of {len(unreadable)}: {problem}")


def too_many(source: object, unreadable: list[str], count: int, all_tried: bool) -> InputError:
    if count == 1:
        return InputError(unreadable[0])
    number = f"{len(unreadable):,}" if all_tried else f"at least {len(unreadable):,}"
    return InputError(f"{source}: {number} of {count:,} files cannot be read, such as {unreadable[0]}")
