"""Writes that leave the old file or the new one, never half of either; and versioned JSON and arrays."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt_tf.errors import InputError

MAX_JSON_BYTES = 256 << 20
DRAFT = ".draft-"

_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends well."""
    draft = path.with_name(DRAFT + path.name)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.strerror and not error.filename:  # a failed write, as on a full disk, names no file
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps other processes out. The system lets go when this one ends, however."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"--out {folder}: another process is working in it") from error
    with held:
        yield


def require_unlocked(folder: Path) -> None:
    """For a quick refusal, before the work that precedes `locked`."""
    if (folder / _LOCK).exists():
        with locked(folder):
            pass


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": version, **content}, indent=2).encode() + b"\n")


def require_size(path: Path, most_bytes: int) -> None:
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")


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


def claim_folder(folder: Path, marker: str) -> None:
    """Refuses an output folder that holds other people's files, that is, any files but no `marker`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder}: is a file, not a folder")
    if not (folder / marker).exists() and any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"--out {folder}: holds other files and no {marker}. Choose a new or empty folder")


def is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())
