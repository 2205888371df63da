"""Reads the pickle in a verification file without running its code, in memory bounded by its size."""

import functools
import io
import pickle
import pickletools
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

MAX_OPERATIONS = 3_000_000

# A key is hashed, which for a tuple can take any time or overflow the stack. These files need no keys.
_KEYED = frozenset({"DICT", "SETITEM", "SETITEMS", "ADDITEMS", "FROZENSET"})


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
