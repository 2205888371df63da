"""Avoids batches of one row. Without AVX-512, oneDNN's convolutions take 100 times as long for those."""

import os
from collections.abc import Callable
from typing import TypeVar

import cv2
import tensorflow as tf

_AVX512 = 13  # OpenCV's number for it

_Inputs = TypeVar("_Inputs")
_Outputs = TypeVar("_Outputs")


def never_alone(function: Callable[[_Inputs], _Outputs]) -> Callable[[_Inputs], _Outputs]:
    """Wrap `function` so that a batch of one row runs as two copies of it, on CPUs where that is faster.

    `function` takes and returns tensors or structures of them, and must treat each row independently.
    """
    if not _is_slow():
        return function

    def with_two_rows_or_more(batch: _Inputs) -> _Outputs:
        rows = tf.shape(tf.nest.flatten(batch)[0])[0]
        indices = tf.range(tf.maximum(rows, 2)) % rows
        outputs = function(tf.nest.map_structure(lambda x: tf.gather(x, indices), batch))
        return tf.nest.map_structure(lambda x: x[:rows], outputs)

    return with_two_rows_or_more


def _is_slow() -> bool:
    """Return whether convolutions run on oneDNN, on a CPU without AVX-512."""
    on_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not tf.config.get_visible_devices("GPU")
    return on_onednn and not cv2.checkHardwareSupport(_AVX512)
