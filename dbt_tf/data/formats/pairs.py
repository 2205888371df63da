"""InsightFace's `.bin` files of pairs. Their pickle is read without running its code, in bounded memory."""

import functools
import io
import pickle
import pickletools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, Subset
from dbt_tf.evaluation.embeddings import FOLDS
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.fingerprints import digest

MAX_BIN_BYTES = 2 << 30

MAX_OPERATIONS = 3_000_000

# A key is hashed, which for a tuple can take any time or overflow the stack. These files need no keys.
_KEYED = frozenset({"DICT", "SETITEM", "SETITEMS", "ADDITEMS", "FROZENSET"})


@dataclass(frozen=True)
class Pairs:
    """`pairs[i]` holds two indices into `images`; `same[i]` says whether they show one person."""

    images: Images
    pairs: np.ndarray
    same: np.ndarray

    def fingerprint(self) -> str:
        return digest(self.images.fingerprint(), self.pairs.astype("<i4"), self.same)


def read_bin(path: Path) -> Pairs:
    """Return the pairs in a pickled `(images, issame)`, without running anything that the file names."""
    if (size := path.stat().st_size) > MAX_BIN_BYTES:
        raise InputError(
            f"{path}: has {size:,} bytes; the limit for a verification file is {MAX_BIN_BYTES:,}"
        )
    try:
        images, same = load_images_and_flags(path.read_bytes())
    except Exception as error:  # a damaged pickle can raise anything
        cause = one_line(error)
        raise InputError(f"{path}: not a verification file of (images, issame): {cause}") from error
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
    """Return the content of a `.bin` file, which InsightFace's own code reads too."""
    encoded = [pairs.images.read(index) for index in range(len(pairs.images))]
    return pickle.dumps(([encoded[index] for index in pairs.pairs.flat], pairs.same.tolist()), protocol=4)


def over_used_images(pairs: Pairs) -> Pairs:
    """Return the pairs without the images that are in no pair."""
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
        sizes = np.array([len(image) for image in self.encoded], "<i8")
        return digest(digest(sizes), digest(*self.encoded))


def load_images_and_flags(data: bytes) -> tuple[list[bytes], NDArray[np.bool_]]:
    """Return the encoded images and the `issame` flags. A damaged file can raise any error.

    The pickle may come from Python 2 or 3, with or without NumPy arrays.
    """
    _check_operations(data)
    images, same = _Unpickler(io.BytesIO(data)).load()
    contents = [_content(image) for image in images]
    # A pickle can name one large object a million times, so nothing is copied twice.
    copies: dict[int, bytes] = {}
    for content in contents:
        if id(content) not in copies:
            copies[id(content)] = bytes(content)
    return [copies[id(content)] for content in contents], _booleans_of(same)


def _check_operations(data: bytes) -> None:
    """Reject a costly pickle before the unpickler allocates whatever a length or a memo's index claims."""
    for count, (operation, argument, _) in enumerate(pickletools.genops(_WithoutEscapes(data))):
        if count > MAX_OPERATIONS:
            raise pickle.UnpicklingError(f"it has more than {MAX_OPERATIONS:,} operations")
        if operation.name in _KEYED:
            raise pickle.UnpicklingError("it holds a dictionary or a set")
        if operation.name.endswith("PUT") and argument > count + 1:  # type: ignore[operator]
            raise pickle.UnpicklingError(f"it claims to hold {argument:,} objects")


class _WithoutEscapes(io.BytesIO):
    """Hides backslashes from `pickletools`, which fails on an escaped image in Python 2's text protocol."""

    def readline(self, size: int | None = -1) -> bytes:
        return super().readline(size).replace(b"\\", b"_")


class _Dtype:
    """Stands in for `numpy.dtype`. Only bytes and booleans belong in these files."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        if code not in ("u1", "b1", b"u1", b"b1"):
            raise pickle.UnpicklingError("it holds a NumPy array of another type than bytes or booleans")

    def __setstate__(self, state: object) -> None:
        pass


class _Array:
    """Stands in for a NumPy array and keeps its bytes, so that the file never gets to call NumPy."""

    def __init__(self, data: object = b"", *_: object) -> None:
        self.data = data

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.data = state[-1]


_ARRAY_MAKERS: dict[str, Callable[..., object]] = {
    "multiarray._reconstruct": lambda *_: _Array(),
    "multiarray.scalar": lambda _, data: data != b"\0",
    "numeric._frombuffer": lambda data, *_: _Array(data),
}
_ALLOWED: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    **{f"numpy.{core}.{name}": maker for core in ("core", "_core") for name, maker in _ARRAY_MAKERS.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, encoding="bytes")
        self._encode = functools.cache(lambda text: text.encode("latin-1"))

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 holds bytes
            return lambda text, _: self._encode(text) if isinstance(text, str) else None
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and loading that could run code")
        return allowed


def _content(image: object) -> bytes | bytearray:
    data = image.data if isinstance(image, _Array) else image
    if not isinstance(data, bytes | bytearray):
        raise TypeError(f"an image is of type {type(data).__name__}, not encoded bytes")
    return data


def _booleans_of(same: _Array | Iterable[object]) -> NDArray[np.bool_]:
    values = list(_content(same) if isinstance(same, _Array) else same)
    if not all(isinstance(value, int) and value in (0, 1) for value in values):
        raise TypeError("issame holds other values than true and false")
    return np.array(values, bool)
