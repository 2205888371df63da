"""Writes that leave the old file or the new one, never half of either; and versioned JSON and arrays."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt_tf.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends well."""
    draft = path.with_name(f".draft-{path.name}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": version, **content}, indent=2).encode() + b"\n")


def read_json(path: Path, version: int, keys: tuple[str, ...]) -> dict[str, Any]:
    """Reads what `write_json` wrote, in format `version` or an older one, and checks that it has `keys`."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: damaged ({error})") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: not written by dbt-tf (it has no format version)")
    _check_version(path, content["format"], version)
    if missing := [key for key in keys if key not in content]:
        raise InputError(f"{path}: damaged (it lacks {', '.join(missing)})")
    return content


@contextmanager
def reading_arrays(path: Path, version: int, remedy: str) -> Iterator[Any]:
    """Opens an `.npz` that has a `format`. NumPy reads an array only on use, so damage may show late."""
    import numpy as np

    try:
        with path.open("rb") as file, np.load(file) as arrays:
            _check_version(path, int(arrays["format"]), version)
            yield arrays
    except InputError:
        raise
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged ({type(error).__name__}). {remedy}") from error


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
