"""Ctrl-C and SIGTERM: as one exception, which a run can put off until it has saved."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextmanager
def on_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Python lets only the main thread handle them."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def interrupt(number: int) -> NoReturn:
    raise Interrupted(number)


def _send(number: int) -> None:
    """Only a signal to the process wakes a main thread that waits. On Windows, `os.kill` would end it."""
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        os.kill(os.getpid(), number)


@contextmanager
def interrupting() -> Iterator[None]:
    """Raises `Interrupted` at a signal. One that Python drops, in a `__del__`, is sent again."""
    report = sys.unraisablehook

    def send_again(dropped: Any) -> None:
        if isinstance(dropped.exc_value, Interrupted):
            threading.Timer(0.05, _send, [dropped.exc_value.number]).start()
        else:
            report(dropped)

    sys.unraisablehook = send_again
    try:
        with on_signals(interrupt):
            yield
    finally:
        sys.unraisablehook = report


class StopRequest:
    """Keeps a signal's `number` for a loop to act on. Ctrl-C for a second time does not wait."""

    number = 0

    def note(self, number: int) -> None:
        if self.number and number == signal.SIGINT:
            interrupt(number)
        self.number = number

    def unless_made(self, work: Callable[[], None]) -> None:
        """Does long work that nothing depends on, and drops it at a signal."""

        def drop(number: int) -> None:
            self.number = number
            interrupt(number)

        with suppress(Interrupted), on_signals(drop):
            if not self.number:
                work()
