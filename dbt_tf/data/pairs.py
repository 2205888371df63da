"""Pairs of faces for verification: InsightFace's `.bin` files, and pairs drawn from held-out people."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.images import Images, Labelled, Subset, digest
from dbt_tf.errors import InputError
from dbt_tf.evaluation.verification import FOLDS

MAX_BIN_BYTES = 2 << 30
_DRAWN_PER_FOLD = 300


@dataclass(frozen=True)
class Pairs:
    """`pairs[i]` holds two indices into `images`; `same[i]` says whether they show one person."""

    images: Images
    pairs: np.ndarray
    same: np.ndarray

    def fingerprint(self) -> str:
        return digest(self.images.fingerprint(), self.pairs.astype("<i4"), self.same)


def read_bin(path: Path) -> Pairs:
    """Reads a pickled `(images, issame)`, from Python 2 or 3, without running anything that it names."""
    if (size := path.stat().st_size) > MAX_BIN_BYTES:
        raise InputError(
            f"{path}: has {size:,} bytes; the limit for a verification file is {MAX_BIN_BYTES:,}"
        )
    try:
        with path.open("rb") as file:
            images, same = _Unpickler(file, encoding="bytes").load()
        images, same = [_bytes_of(image) for image in images], _booleans_of(same)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path}: not a verification file of (images, issame): {error!s:.200}") from error
    if len(images) != 2 * len(same) or len(same) < FOLDS:
        raise InputError(
            f"{path}: has {len(images):,} images for {len(same):,} pairs. Expected two for each of at least "
            f"{FOLDS} pairs"
        )
    # An image is stored again for each pair that it is in, but need be embedded only once.
    first: dict[bytes, int] = {}
    places = [first.setdefault(image, place) for place, image in enumerate(images)]
    pairs = over_used_images(Pairs(_Listed(path, images), np.reshape(places, (-1, 2)), same))
    for index in range(len(pairs.images)):
        pairs.images.decode(index)  # better now than at the first evaluation, hours into the run
    return pairs


def bin_bytes(pairs: Pairs) -> bytes:
    """The content of a `.bin` file, which InsightFace's own code reads too."""
    encoded = [pairs.images.read(index) for index in range(len(pairs.images))]
    return pickle.dumps(([encoded[index] for index in pairs.pairs.flat], pairs.same.tolist()), protocol=4)


def draw_pairs(people: Labelled) -> Pairs:
    """Ten folds of 300 same and 300 different pairs, always the same ones. Everyone has two images or more.

    Each fold draws from people of its own, so the spread of folds shows the luck of who was held out.
    """
    rng = np.random.default_rng(0)
    order = np.argsort(people.labels, kind="stable")
    counts = np.bincount(people.labels)
    starts = np.cumsum(counts) - counts
    pairs = []
    for members in np.array_split(rng.permutation(people.classes), FOLDS):
        person = rng.choice(members, _DRAWN_PER_FOLD)
        stranger = (person + rng.integers(1, people.classes, len(person))) % people.classes
        first = rng.integers(counts[person])
        second = (first + rng.integers(1, counts[person])) % counts[person]
        pairs.append(np.stack([starts[person] + first, starts[person] + second], axis=1))
        pairs.append(
            np.stack([starts[person] + first, starts[stranger] + rng.integers(counts[stranger])], axis=1)
        )
    chosen = order[np.concatenate(pairs)]
    return over_used_images(Pairs(people.images, chosen, np.equal(*people.labels[chosen].T)))


def over_used_images(pairs: Pairs) -> Pairs:
    """Without the images that are in no pair."""
    used, renumbered = np.unique(pairs.pairs, return_inverse=True)
    return Pairs(Subset(pairs.images, used), renumbered, pairs.same)


@dataclass(frozen=True)
class _Listed(Images):
    path: Path
    encoded: list[bytes]

    def __len__(self) -> int:
        return len(self.encoded)

    def read(self, index: int) -> bytes:
        return self.encoded[index]

    def name(self, index: int) -> str:
        return f"{self.path} image {index}"

    def fingerprint(self) -> str:
        return digest(np.array([len(image) for image in self.encoded], "<i8"))


class _Dtype:
    """Stands in for `numpy.dtype`. Only bytes and booleans belong in these files."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        if code not in ("u1", "b1", b"u1", b"b1"):
            raise pickle.UnpicklingError(f"it holds a NumPy array of type {code!r}, not of bytes or booleans")

    def __setstate__(self, state: object) -> None:
        pass


class _Array:
    """Stands in for a NumPy array and keeps its bytes, so that the file never gets to call NumPy."""

    def __init__(self, data: Any = b"", *_: object) -> None:
        self.data = data

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.data = state[-1]


_ARRAY_MAKERS = {
    "multiarray._reconstruct": lambda *_: _Array(),
    "multiarray.scalar": lambda _, data: data != b"\0",
    "numeric._frombuffer": lambda data, *_: _Array(data),
}
_ALLOWED: dict[str, Any] = {
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # how protocol 2 holds bytes
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    **{f"numpy.{core}.{name}": maker for core in ("core", "_core") for name, maker in _ARRAY_MAKERS.items()},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and loading that could run code")
        return allowed


def _bytes_of(image: Any) -> bytes:
    data = image.data if isinstance(image, _Array) else image
    if not isinstance(data, bytes | bytearray):
        raise TypeError(f"an image is of type {type(data).__name__}, not encoded bytes")
    return bytes(data)


def _booleans_of(same: Any) -> np.ndarray:
    values = list(_bytes_of(same) if isinstance(same, _Array) else same)
    if not all(isinstance(value, int) and value in (0, 1) for value in values):
        raise TypeError("issame holds other values than true and false")
    return np.array(values, bool)
