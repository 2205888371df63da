"""Python's readers inside a TensorFlow graph, and the way back for their errors.

TensorFlow keeps only an exception's text. So the exception waits here, and a ticket for it makes the journey.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from dbt_tf.utils.errors import InputError

_waiting: dict[str, Exception] = {}


def call_reader(read: Callable[..., Any], inputs: list[Any], types: Any) -> Any:
    """As `tf.numpy_function`, for a pure function that may refuse a file."""

    def ticketed(*values: Any) -> Any:
        try:
            return read(*values)
        except (InputError, OSError) as error:
            ticket = uuid.uuid4().hex
            _waiting[ticket] = error
            raise RuntimeError(f"{error!a} (ticket {ticket})") from None

    return tf.numpy_function(ticketed, inputs, types, stateful=False)


@contextmanager
def reader_errors() -> Iterator[None]:
    """Raises a reader's error as itself."""
    try:
        yield
    except tf.errors.OpError as error:
        for ticket in list(_waiting):
            if ticket in error.message:
                raise _waiting.pop(ticket) from None
        raise
