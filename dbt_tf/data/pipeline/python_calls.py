"""Calls Python readers inside a TensorFlow graph, and recovers the exceptions that they raise.

TensorFlow keeps only an exception's text. So the exception is stored here, under a ticket put in that text.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow as tf

from dbt_tf.utils.errors import InputError

_errors_by_ticket: dict[str, Exception] = {}


def call_reader(
    read: Callable[..., object], inputs: list[tf.Tensor], types: tf.DType | list[tf.DType]
) -> tf.Tensor | list[tf.Tensor]:
    """Do as `tf.numpy_function` does, for a pure function that may refuse a file."""

    def ticketed(*values: object) -> object:
        try:
            return read(*values)
        except (InputError, OSError) as error:
            ticket = uuid.uuid4().hex
            _errors_by_ticket[ticket] = error
            raise RuntimeError(f"{error!a} (ticket {ticket})") from None

    return tf.numpy_function(ticketed, inputs, types, stateful=False)


@contextmanager
def reader_errors() -> Iterator[None]:
    """Replace a TensorFlow error that `call_reader` caused with the reader's own exception."""
    try:
        yield
    except tf.errors.OpError as error:
        for ticket in list(_errors_by_ticket):
            if ticket in error.message:
                raise _errors_by_ticket.pop(ticket) from None
        raise
