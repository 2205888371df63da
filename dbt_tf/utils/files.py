"""Checks of files and folders, and writes that leave the old file or the new one, never half of either."""

import csv
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt_tf.utils.errors import InputError

DRAFT = ".draft-"

_LOCK = ".lock"
# Besides names with a dot, what macOS, Windows and network drives leave among files, thumbnails included.
_HIDDEN = re.compile(r"(^|/)(\.|(__MACOSX|@eaDir|@__thumb|[#@]recycle|\$RECYCLE\.BIN)/)", re.IGNORECASE)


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


@contextmanager
def writing_csv(path: Path) -> Iterator[Any]:
    """Yields a `csv.writer`. A name in no encoding is written with escapes."""
    with (
        replacing(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield csv.writer(file)


def require_size(path: Path, most_bytes: int) -> None:
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")


def claim_folder(folder: Path, marker: str) -> None:
    """Refuses an output folder that holds other people's files, that is, any files but no `marker`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder}: is a file, not a folder")
    if not (folder / marker).exists() and any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"--out {folder}: holds other files and no {marker}. Choose a new or empty folder")


def is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def is_hidden(path: str) -> bool:
    return bool(_HIDDEN.search(path))


def walk(root: Path) -> Iterator[str]:
    """The paths of all files below `root`, relative to it and with forward slashes."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        for name in subfolders:
            if (here / name).is_symlink() and here.resolve().is_relative_to((here / name).resolve()):
                raise InputError(f"{here / name}: links to a folder that contains it")
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        yield from (prefix + name for name in files)


def find_files(root: Path, wanted: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """The sorted paths of the `wanted` files below `root`, and those of the rest."""
    require_folder(root)
    found: dict[bool, list[str]] = {True: [], False: []}
    for path in sorted(walk(root)):
        found[wanted(path)].append(path)
    return found[True], found[False]


def require_folder(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}")
