"""Versioned JSON and arrays, in which all of our own formats are stored."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size, write_bytes

MAX_JSON_BYTES = 256 << 20


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": version, **content}, indent=2).encode() + b"\n")


def read_json(path: Path, version: int, **kinds: Any) -> dict[str, Any]:
    """Reads what `write_json` wrote, in format `version` or an older one.

    Args:
        kinds: For each key that it must have, the value's type. `int` stands for a count.
    """
    require_size(path, MAX_JSON_BYTES)
    try:
        content = json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: damaged ({error})") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: not written by dbt-tf (it has no format version)")
    _check_version(path, content["format"], version)
    if missing := [key for key in kinds if key not in content]:
        raise InputError(f"{path}: damaged (it lacks {', '.join(missing)})")
    for key, kind in kinds.items():
        if not isinstance(content[key], kind) or (kind is int and not 0 <= content[key] < 2**31):
            raise InputError(f"{path}: damaged (its {key} is {content[key]!r:.40})")
    return content


class Damaged(InputError):
    """A file of arrays that cannot be read, as opposed to one in a newer format."""


@contextmanager
def reading_arrays(path: Path, version: int, remedy: str) -> Iterator[Any]:
    """Opens an `.npz` that has a `format`. NumPy reads an array only on use, so damage may show late."""
    import numpy as np

    with path.open("rb") as file:
        try:
            with np.load(file) as arrays:
                _check_version(path, int(arrays["format"]), version)
                yield arrays
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a damaged archive can raise anything
            raise Damaged(f"{path}: damaged ({type(error).__name__}). {remedy}") from error


def _check_version(path: Path, found: int, version: int) -> None:
    if found > version:
        raise InputError(f"{path}: written in format {found} by a newer dbt-tf. Upgrade to read it")
