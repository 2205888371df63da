"""Says when: a file is cut into pieces, a model answers each, and neighbours with the same answer merge.

The pieces of a recording are windows, and those of a video are frames. Nothing here holds more than a few.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dbt_tf.data.formats.images import Images, Pixels
from dbt_tf.deploy.prediction import Row, refused
from dbt_tf.reporting.rows import answer_of
from dbt_tf.utils.errors import InputError

T = TypeVar("T")
Window = tuple[int, np.ndarray]  # of a recording: the number of its first sample, and its samples

_FRAMES_AT_ONCE = 8
_DECIMALS = 3


class Piece(NamedTuple):
    """Some seconds of a file, with one answer. A frame with several faces is a piece for each.

    Args:
        curve: Rows of a second and the score of DBT's head, for the time since the last such piece.
        is_after_cut: Whether it is of a frame that starts a new shot.
        clarity: For a face, how well it is seen.
    """

    start: float
    end: float
    row: Row
    curve: np.ndarray | None = None
    is_after_cut: bool = False
    clarity: float = 0.0

    @property
    def answer(self) -> str | None:
        return answer_of(self.row)

    @property
    def is_accepted(self) -> bool:
        """Whether it has an answer that no gate has refused."""
        return self.answer is not None and self.row.get("accepted") is not False

    @property
    def strength(self) -> float:
        """How clear its answer is, among pieces of the same file."""
        scores = (self.row.get(name) for name in ("similarity", "in_domain_score", "confidence"))
        return next((score for score in scores if isinstance(score, float)), -math.inf)


Merger = Callable[[Iterable[Piece]], Iterator[Piece]]


class UpToDamage(Generic[T]):
    """Iterates until a file cannot be read, so that what came before can be finished. `check` then raises."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items
        self._error: InputError | None = None

    def __iter__(self) -> Iterator[T]:
        try:
            yield from self._items
        except InputError as error:
            self._error = error

    def check(self, remark: str = "") -> None:
        if self._error:
            raise InputError(f"{self._error}{remark}") from self._error


def merged(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Yield each event as it ends, with the row of its strongest piece. They come in the order of starts."""
    ongoing: dict[str | None, Piece] = {}
    for piece in pieces:
        for ended in [event for event in ongoing.values() if event.end < piece.start]:
            yield ongoing.pop(ended.answer)
        if piece.is_accepted:
            event = ongoing.get(piece.answer, piece)
            strongest = max(event, piece, key=lambda x: x.strength)
            ongoing[piece.answer] = Piece(event.start, piece.end, strongest.row)
    yield from ongoing.values()


def events(file: str, pieces: Iterable[Piece], merge: Merger = merged) -> Iterator[Row]:
    """Yield a row for each event, or else one without an answer for the whole file.

    Raises:
        InputError: After the rows, if the file could not be read to its end.
    """
    readable, last, found_any = UpToDamage(pieces), None, False

    def followed() -> Iterator[Piece]:
        nonlocal last
        for piece in readable:
            last = piece
            yield piece

    for event in merge(followed()):
        found_any = True
        yield _row(file, event)
    if last and not found_any:
        yield _row(file, Piece(0, last.end, refused(last.row)))
    readable.check(f". Its rows stop at {last.end:,.1f} s" if last else "")


def frames(path: Path, rate: float, rows_of: Callable[[Images], Iterable[Row]]) -> Iterator[Piece]:
    """Yield the pieces of a video. `rows_of` gives the rows for some images, each with its `file`."""
    from dbt_tf.events.videos import read_frames

    readable = UpToDamage(read_frames(path, rate))
    remaining = iter(readable)
    while batch := list(islice(remaining, _FRAMES_AT_ONCE)):
        images = Pixels([frame.pixels for frame in batch])
        by_name = {images.name(index): frame for index, frame in enumerate(batch)}
        for row in rows_of(images):
            frame = by_name[str(row.pop("file"))]
            yield Piece(frame.start, frame.end, row)
    readable.check()


def _row(file: str, event: Piece) -> Row:
    start, end = (round(float(time), _DECIMALS) for time in (event.start, event.end))
    return {"file": file, "start": start, "end": end, **event.row}
