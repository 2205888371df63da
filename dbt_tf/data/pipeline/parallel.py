"""Parallel `tf.data` without its autotuner.

That settles on too few threads. Worse, an iterator that reaches its end waits for the autotuner to wake,
which takes up to as long as it has run, or a minute.
"""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_AT_ONCE = min(2 * (os.cpu_count() or 1), 16)


def parallel_map(dataset: tf.data.Dataset, function: Callable[..., Any]) -> tf.data.Dataset:
    """Keeps the order. The option passes to every dataset that is made from this one."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.map(function, num_parallel_calls=_AT_ONCE).with_options(options)
