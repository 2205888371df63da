"""Which edition of the rules is reading the data.

The first release read fewer formats and layouts, and its fingerprints left content out. Work that it began
goes on under its rules, and so keeps its files, its split and its noise. All else uses the current ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import read_json

FIRST, CURRENT = 1, 2

_KEY = "reading"
_edition = ContextVar(_KEY, default=CURRENT)


def is_first() -> bool:
    return _edition.get() == FIRST


@contextmanager
def reading_as(edition: int) -> Iterator[None]:
    token = _edition.set(edition)
    try:
        yield
    finally:
        _edition.reset(token)


def stamp() -> dict[str, int]:
    """For the record of work that may be resumed."""
    return {_KEY: _edition.get()}


def edition_of(record: dict[str, Any] | None) -> int:
    """That of begun work, or for new work, the one in force."""
    edition = _edition.get() if record is None else record.get(_KEY, FIRST)
    if edition not in (FIRST, CURRENT):
        raise InputError("--out: holds work that a newer dbt-tf began. Upgrade to go on with it")
    return edition


def edition_in(file: Path, version: int) -> int:
    return edition_of(read_json(file, version) if file.exists() else None)
