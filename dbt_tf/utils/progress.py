"""What commands tell the user while they work. Lines, not bars, so that a log of days stays readable."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")


def say(message: str) -> None:
    """Progress and notes go to standard error; standard output is for results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def stderr_held_back(shown_on_error: bool = True) -> Iterator[None]:
    """Also holds what native code writes."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception:
            if shown_on_error:
                log.seek(0)
                os.write(original, log.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Pace:
    """Measures how fast a count rises, from the moment it is made."""

    def __init__(self, count: int) -> None:
        self._first = count
        self._start = self._last_line = time.monotonic()

    def line_due(self, seconds: float) -> bool:
        """True once in every `seconds`."""
        if due := time.monotonic() - self._last_line >= seconds:
            self._last_line = time.monotonic()
        return due

    def per_second(self, count: int) -> float:
        return (count - self._first) / max(time.monotonic() - self._start, 1e-9)

    def time_left(self, count: int, total: int) -> str:
        rate = self.per_second(count)
        return duration((total - count) / rate) if rate else "?"


def with_progress(items: Iterable[T], total: int, doing: str, seconds: float = 10) -> Iterator[T]:
    """Passes the items on, and says now and then how long the rest will take."""
    pace = Pace(0)
    for done, item in enumerate(items, start=1):
        yield item
        if done < total and pace.line_due(seconds):
            say(f"{doing}, {pace.time_left(done, total)} left")
