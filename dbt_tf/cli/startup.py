"""How every command starts and fails."""

from __future__ import annotations

import argparse
import io
import os
import platform
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NoReturn

from dbt_tf.data.names import MAX_PIXELS
from dbt_tf.errors import InputError
from dbt_tf.interruption import interrupting
from dbt_tf.progress import say, stderr_held_back

# OpenCV reads this as it loads, and then refuses a larger image by its header. Its own limit allows 3 GB.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument as one line, like any other bad input."""

    def __init__(self, module: str = "", **options: Any) -> None:
        options = {"prog": f"python -m {module}", **options}
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def at_least(least: int) -> Callable[[str], int]:
    """An argument's type."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
        return int(text)

    return parse


@contextmanager
def user_errors() -> Iterator[None]:
    """Ends with one line and a non-zero status for what the user can mend. A bug keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # class names may be in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with interrupting():  # in a container, SIGTERM would otherwise be ignored
            yield
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    except BrokenPipeError:  # the reader has had enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt as error:
        say("interrupted. The same command goes on from the last save")
        sys.exit(128 + getattr(error, "number", signal.SIGINT))


def start_tensorflow() -> None:
    """Imports TensorFlow and finds the devices. Its log shows if that fails, or at log level 0."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we name a bad image ourselves
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on processors before Cascade Lake, where it doubles our speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    with stderr_held_back():  # some native lines come before that level is read
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()


def require_extra(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"{missing[0]} is not installed. In dbt-tf's clone, run: pip install '.[{extra}]'")
