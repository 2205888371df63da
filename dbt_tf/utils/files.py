"""Checks of files and folders, and writes that leave the old file or the new one, never half of either."""

from __future__ import annotations

import csv
import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dbt_tf.utils.errors import InputError

if TYPE_CHECKING:
    pass


DRAFT = ".draft-"
SIGNATURE = b"by dbt-tf"  # is in each export and picture that we write
SAVED_MODEL_SIGNATURE = "assets.extra/dbt-tf.txt"  # the file that holds it, in a SavedModel

_LOCK = ".lock"
# Besides names with a dot, what macOS, Windows and network drives leave among files, thumbnails included.
_HIDDEN = re.compile(r"(^|/)(\.|(__MACOSX|@eaDir|@__thumb|[#@]recycle|\$RECYCLE\.BIN)/)", re.IGNORECASE)

HUB = "hf://"


class RowWriter(Protocol):
    def writerow(self, row: Iterable[object], /) -> object: ...

    def writerows(self, rows: Iterable[Iterable[object]], /) -> None: ...


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block ends well."""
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
    """Make `folder`, and keep other processes out. The lock ends with this process, even a killed one.

    A new folder is removed again if the block leaves nothing in it.
    """
    import filelock

    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"--out {folder}: another process is working in it") from error
    with held:
        try:
            yield
        finally:
            if is_new and [path.name for path in folder.glob("*")] == [_LOCK]:
                shutil.rmtree(folder, ignore_errors=True)


def require_unlocked(folder: Path) -> None:
    """Refuse a folder that another process has locked, so that no time is spent on reading data first."""
    if (folder / _LOCK).exists():
        with locked(folder):
            pass


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def writing_csv(path: Path) -> Iterator[RowWriter]:
    """Yield a `csv.writer`. Text that UTF-8 cannot encode, as in some file names, is escaped."""
    with (
        replacing(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield csv.writer(file)


def require_size(path: Path, most_bytes: int) -> None:
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")


def is_signed(path: Path, signature: bytes = SIGNATURE) -> bool:
    """Return whether this is a file that holds the `signature` by which we know our own."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(signature) >= 0


def require_replaceable(path: Path, signature: bytes = SIGNATURE, flag: str = "--out") -> None:
    """Refuse to replace a file, unless it is empty or our own."""
    is_empty = path.is_file() and not path.stat().st_size
    if path.exists() and not (is_empty or is_signed(path, signature)):
        raise InputError(
            f"{path}: exists, and does not show that dbt-tf wrote it. Remove it, or choose another {flag}"
        )


def is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def is_hidden(path: str) -> bool:
    return bool(_HIDDEN.search(path))


def walk(root: Path) -> Iterator[str]:
    """Yield the paths of all files below `root`, relative to it and with forward slashes."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        for name in subfolders:
            if (here / name).is_symlink() and here.resolve().is_relative_to((here / name).resolve()):
                raise InputError(f"{here / name}: links to a folder that contains it")
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        yield from (prefix + name for name in files)


def state_of(path: Path) -> tuple[tuple[Path, int, int], ...]:
    """Return a value that changes whenever a file, or a folder's files, do. It is quick to take."""
    files = [path / name for name in sorted(walk(path))] if path.is_dir() else [path]
    states = ((file.absolute(), file.stat()) for file in files if file.exists())
    return tuple((file, state.st_size, state.st_mtime_ns) for file, state in states)


def find_files(root: Path, wanted: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Return the sorted paths of the `wanted` files below `root`, and those of the rest."""
    require_folder(root)
    found: dict[bool, list[str]] = {True: [], False: []}
    for path in sorted(walk(root)):
        found[wanted(path)].append(path)
    return found[True], found[False]


def require_folder(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}")


def is_hub(backbone: str) -> bool:
    """Whether a backbone is `hf://OWNER/NAME`, or a folder of the same files. An empty name is neither."""
    return backbone.lower().startswith(HUB) or (backbone != "" and Path(backbone, "config.json").is_file())
