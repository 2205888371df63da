"""Turns Ctrl-C and SIGTERM into one exception, which a run can put off until it has saved."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn


class Interrupted(KeyboardInterrupt):
    """The process received the signal `number`."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextmanager
def on_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the number of any SIGINT or SIGTERM that arrives within the block.

    Python lets only the main thread handle signals, so on any other this does nothing.
    """
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            before[number] = signal.signal(number, lambda received, _frame: handle(received))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def interrupt(number: int) -> NoReturn:
    raise Interrupted(number)


def _send(number: int) -> None:
    """Send a signal to this process."""
    if sys.platform == "win32":
        signal.raise_signal(number)  # `os.kill` would end the process
    else:
        os.kill(os.getpid(), number)  # only a signal to the whole process wakes a main thread that waits


@contextmanager
def interrupting() -> Iterator[None]:
    """Raise `Interrupted` when a signal arrives within the block.

    Python drops an exception that is raised in a `__del__`. If that happens, the signal is sent again.
    """
    report = sys.unraisablehook

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back any signal until the block has ended, and then hand it to its usual handler."""
    received: list[int] = []
    try:
        with on_signals(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


class StopRequest:
    """Remembers a signal, so that a loop can stop at a safe point. `number` is 0 until one arrives."""

    number = 0

    def note(self, number: int) -> None:
        """Record a signal. A Ctrl-C that follows an earlier signal interrupts at once."""
        if self.number and number == signal.SIGINT:
            interrupt(number)
        self.number = number

    def run_unless_stopped(self, work: Callable[[], None]) -> None:
        """Run optional `work` unless a stop has been requested, and abandon it if a signal arrives."""

        def drop(number: int) -> None:
            self.number = number
            interrupt(number)

        with suppress(Interrupted), on_signals(drop):
            if not self.number:
                work()
