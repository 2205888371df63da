"""Runs `tf.data` in parallel without its autotuner.

The autotuner settles on too few threads. Worse, an iterator that reaches its end waits for it to wake,
which takes up to as long as it has run, or a minute.
"""

import os
from collections.abc import Callable

import tensorflow as tf

_PARALLEL_CALLS = min(2 * (os.cpu_count() or 1), 16)


def parallel_map(dataset: tf.data.Dataset, function: Callable[..., object]) -> tf.data.Dataset:
    """Map in parallel, keeping the order. Autotuning stays off in every dataset made from the result."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.map(function, num_parallel_calls=_PARALLEL_CALLS).with_options(options)
