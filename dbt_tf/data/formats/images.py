"""Numbered collections of images, and the one way in which every image is decoded and resized.

Faces and noise must share that way, or the detector can learn their resampling instead of their content.
"""

from __future__ import annotations

import functools
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from dbt_tf.data.formats.image_files import Decoded, Unreadable, check_header, header_problem, read_image
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest, files_digest

Crop = Callable[[np.ndarray], np.ndarray]
EXTENT = np.dtype([("path", object), ("start", np.int64), ("length", np.int64)])
MAX_CACHED_BYTES = 2 << 30


class Images(ABC):
    """Encoded images that can be read in any order, from several threads."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, index: int) -> bytes:
        """Return the encoded image."""

    @abstractmethod
    def name(self, index: int) -> str:
        """Return where a user can find the image."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of content and order, which does not depend on where the data is mounted."""

    def problem(self, index: int) -> str | None:
        """Return what is known to be wrong with an image before it is decoded, if anything."""
        return None

    @property
    def packed(self) -> bool:
        """Whether all the images lie in packs, so that `extents` can find them."""
        return False

    def extents(self, indices: np.ndarray) -> np.ndarray:
        """Return where packed images lie, as an array of `EXTENT`. A record in pieces has the length 0."""
        raise TypeError(f"{type(self).__name__} is not packed")

    def select(self, indices: np.ndarray) -> Images:
        is_all = len(indices) == len(self) and np.array_equal(indices, np.arange(len(self)))
        return self if is_all else Subset(self, indices)

    @property
    def white(self) -> int:
        """The value of white in images of 16 bits or floats. With 0, each file has its own."""
        return 0

    def with_white(self, white: int) -> Images:
        return _WithWhite(self, np.arange(len(self)), white) if white else self

    def decode(self, index: int) -> np.ndarray:
        """Return the image in RGB, upright, at its own size."""
        return self.decode_with_remark(index).pixels

    def decode_with_remark(self, index: int) -> Decoded:
        try:
            return read_image(self.read(index), self.white)
        except Unreadable as error:
            raise InputError(f"{self.name(index)}: not a readable image ({error})") from error

    def side_lengths(self, index: int) -> set[int]:
        """Return the lengths of an image's sides from its header alone, or none if that cannot be read."""
        try:
            return set(check_header(io.BufferedReader(io.BytesIO(self.read(index)))))
        except (OSError, Unreadable):
            return set()

    def load(self, indices: Iterable[int], size: int, crop: Crop | None = None) -> np.ndarray:
        """Return a uint8 array of shape (rows, size, size, 3)."""
        decoded = (self.decode(int(index)) for index in indices)
        return np.stack([resize(crop(pixels) if crop else pixels, size, size) for pixels in decoded])


class ImageFiles(Images):
    """Image files, whose `paths` are relative to `root`, or absolute."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        self.root, self.paths = root, paths

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, index: int) -> bytes:
        return (self.root / self.paths[index]).read_bytes()

    def name(self, index: int) -> str:
        return str(self.root / self.paths[index])

    def problem(self, index: int) -> str | None:
        return header_problem(self.root / self.paths[index])

    def select(self, indices: np.ndarray) -> ImageFiles:
        return ImageFiles(self.root, [self.paths[index] for index in indices])

    def fingerprint(self) -> str:
        sizes = np.fromiter(((self.root / path).stat().st_size for path in self.paths), "<i8")
        return digest(digest("\0".join(self.paths), sizes), self._content)

    @functools.cached_property
    def _content(self) -> str:
        return files_digest(self.root, self.paths)


@dataclass(frozen=True)
class Subset(Images):
    """The images of `whole` at some indices."""

    whole: Images
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def read(self, index: int) -> bytes:
        return self.whole.read(self.indices[index])

    def name(self, index: int) -> str:
        return self.whole.name(self.indices[index])

    def problem(self, index: int) -> str | None:
        return self.whole.problem(self.indices[index])

    @property
    def white(self) -> int:
        return self.whole.white

    @property
    def packed(self) -> bool:
        return self.whole.packed

    def extents(self, indices: np.ndarray) -> np.ndarray:
        return self.whole.extents(self.indices[indices])

    def fingerprint(self) -> str:
        return digest(self.whole.fingerprint(), self.indices.astype("<i8"))


@dataclass(frozen=True)
class _WithWhite(Subset):
    level: int

    @property
    def white(self) -> int:
        return self.level


@dataclass(frozen=True)
class Cached(Subset):
    """Images that are decoded only once for a model's size. Other sizes and crops come from their files.

    Args:
        pixels: A place for each image of `whole`, or None if they would not fit in memory.
        filled: Which of those places hold their image.
    """

    pixels: np.ndarray | None
    filled: np.ndarray

    @staticmethod
    def of(images: Images, size: int | None) -> Cached:
        if isinstance(images, Cached) and images.pixels is not None and images.pixels.shape[1] == size:
            return images
        count = len(images)
        pixels = np.empty((count, size, size, 3), np.uint8) if size and Cached.fits(images, size) else None
        return Cached(images, np.arange(count), pixels, np.zeros(count, bool))

    @staticmethod
    def fits(images: Images, size: int) -> bool:
        return len(images) * size * size * 3 <= MAX_CACHED_BYTES

    def select(self, indices: np.ndarray) -> Self:
        return replace(self, indices=self.indices[indices])

    def keep(self, index: int, decoded: np.ndarray) -> None:
        """Store an image that has been decoded. Two threads that meet here write the same pixels."""
        if self.pixels is not None:
            self.pixels[self.indices[index]] = resize(decoded, *self.pixels.shape[1:3])
            self.filled[self.indices[index]] = True

    def decode(self, index: int) -> np.ndarray:
        return self.whole.decode(self.indices[index])

    def load(self, indices: Iterable[int], size: int, crop: Crop | None = None) -> np.ndarray:
        if self.pixels is None or crop or size != self.pixels.shape[1]:
            return super().load(indices, size, crop)
        chosen = np.fromiter(indices, int)
        for index in chosen[~self.filled[self.indices[chosen]]].tolist():
            self.keep(index, self.decode(index))
        return self.pixels[self.indices[chosen]]


class Chain(Images):
    """Several collections, one after the other."""

    def __init__(self, parts: Sequence[Images]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, index: int) -> tuple[int, int]:
        """Return which part holds an image, and its index there."""
        part = int(np.searchsorted(self.starts, index, side="right")) - 1
        return part, int(index - self.starts[part])

    def read(self, index: int) -> bytes:
        part, index = self.locate(index)
        return self.parts[part].read(index)

    def name(self, index: int) -> str:
        part, index = self.locate(index)
        return self.parts[part].name(index)

    @property
    def white(self) -> int:
        return self.parts[0].white

    def select(self, indices: np.ndarray) -> Images:
        """Return a subset. If it lies within one part, the other parts do not affect its fingerprint."""
        if len(indices):
            part, _ = self.locate(indices.min())
            if indices.max() < self.starts[part + 1]:
                return self.parts[part].select(indices - self.starts[part])
        return super().select(indices)

    @property
    def packed(self) -> bool:
        return all(part.packed for part in self.parts)

    def extents(self, indices: np.ndarray) -> np.ndarray:
        return self._extents[indices]

    @functools.cached_property
    def _extents(self) -> np.ndarray:
        """The extents of all parts in one table, as a batch of noise draws from many shards."""
        return np.concatenate([part.extents(np.arange(len(part))) for part in self.parts])

    def fingerprint(self) -> str:
        return digest(*(part.fingerprint() for part in self.parts))


class Computed(Images):
    """Images that are made as pixels, and so have no file of their own."""

    @abstractmethod
    def decode(self, index: int) -> np.ndarray: ...

    def decode_with_remark(self, index: int) -> Decoded:
        return Decoded(self.decode(index))

    def side_lengths(self, index: int) -> set[int]:
        return set(self.decode(index).shape[:2])

    def read(self, index: int) -> bytes:
        return encode(self.decode(index), ".png")


@dataclass(frozen=True)
class Pixels(Computed):
    """Images in memory."""

    arrays: Sequence[np.ndarray]

    def __len__(self) -> int:
        return len(self.arrays)

    def decode(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(self.arrays[index])

    def name(self, index: int) -> str:
        return f"array {index}"

    def fingerprint(self) -> str:
        return digest(*self.arrays)


def decode(data: bytes) -> np.ndarray | None:
    try:
        return read_image(data).pixels
    except Unreadable:
        return None


def encode(pixels: np.ndarray, suffix: str = ".jpg") -> bytes:
    """Return an image file's bytes. JPEGs get OpenCV's quality of 95, as in InsightFace's packs."""
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = pixels.shape[0] * pixels.shape[1] > height * width
    return cv2.resize(
        pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    )


def grid(images: np.ndarray, columns: int) -> np.ndarray:
    """Return one picture of equal-sized RGB images in rows, on white."""
    padded = np.pad(images, [(0, -len(images) % columns), (1, 1), (1, 1), (0, 0)], constant_values=255)
    _, height, width, _ = padded.shape
    return padded.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, columns * width, 3)
