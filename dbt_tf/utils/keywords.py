"""Checks the types of the public functions' arguments, so that a wrong one gets a clear error at once."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeAlias, TypeVar

from dbt_tf.utils.errors import InputError, shortened

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf


PathLike: TypeAlias = str | os.PathLike[str]

P = ParamSpec("P")
R = TypeVar("R")

_PATH = (str, os.PathLike)
# What arguments of these names must be, in words and as types. Inputs are checked as they are read.
_EXPECTED: dict[str, tuple[str, tuple[type, ...]]] = {
    name: (words, types)
    for names, words, types in [
        ("data out run backbone gallery draw", "one path", _PATH),
        ("noise folders pairs", "a path, or a list of paths", (*_PATH, Iterable)),
        ("preset method gate_score format group", "a string", (str,)),
        ("methods", "a list of names", (Iterable,)),
        ("class_names", "a list of names, in the order of the outputs", (list, tuple)),
        ("settings", "a dictionary", (Mapping, list, tuple)),
        ("label_pattern", "a regular expression", (str, re.Pattern)),
        ("seed seeds", "a whole number", (Integral,)),
        ("image_size", "a whole number, or (height, width)", (Integral, tuple, list)),
        ("keep false_match_rate threshold seconds frame_rate", "a number", (Real,)),
    ]
    for name in names.split()
}

Inputs: TypeAlias = "PathLike | np.ndarray | Iterable[PathLike] | Iterable[np.ndarray] | tf.data.Dataset"
LabelledArrays: TypeAlias = "tuple[np.ndarray, np.ndarray] | tf.data.Dataset"


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Return the function with its arguments checked by their names. None stands for an empty default."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            default = signature.parameters[name].default
            if value is None and default in (None, ()):
                bound.arguments[name] = default
            elif name in _EXPECTED:
                words, types = _EXPECTED[name]
                is_array_of_names = name == "class_names" and hasattr(value, "__array__")
                if not (isinstance(value, types) or is_array_of_names):
                    raise InputError(f"{name}: expected {words}. Received: {shortened(repr(value))}")
        return function(*bound.args, **bound.kwargs)

    return call


def require_share(flag: str, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise InputError(f"{flag}: expected a share between 0 and 1, not {share}")


def require_existing(flag: str, value: object) -> None:
    """Refuse a path that does not exist. Any other value passes."""
    if isinstance(value, str | os.PathLike) and not path_of(value).exists():
        raise InputError(f"{flag} {value}: no such file or folder")


def path_of(path: PathLike) -> Path:
    """Return a user's path with its `~` expanded, as a shell would."""
    if not isinstance(path, str | os.PathLike) or path == "":
        raise InputError(f"expected a path. Received: {shortened(repr(path))}")
    return Path(os.path.expanduser(path))


def as_paths(paths: PathLike | Iterable[PathLike] | None) -> tuple[Path, ...]:
    """Return no path, one path or several as a tuple."""
    if isinstance(paths, str | os.PathLike):
        return (path_of(paths),)
    return tuple(map(path_of, paths or ()))


def as_path(path: PathLike | None) -> Path | None:
    return None if path is None else path_of(path)
