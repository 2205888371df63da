"""Without AVX-512, oneDNN has no fast convolution for a batch of one row, and takes 100 times as long."""

import os
from collections.abc import Callable
from typing import Any

import cv2
import tensorflow as tf

_AVX512 = 13  # OpenCV's number for it


def never_alone(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For a function of a batch's rows, each by itself. Where it pays, a lone row is given a twin."""
    if not _is_slow():
        return function

    def paired(batch: Any) -> Any:
        rows = tf.shape(tf.nest.flatten(batch)[0])[0]
        places = tf.range(tf.maximum(rows, 2)) % rows
        outputs = function(tf.nest.map_structure(lambda x: tf.gather(x, places), batch))
        return tf.nest.map_structure(lambda x: x[:rows], outputs)

    return paired


def _is_slow() -> bool:
    on_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not tf.config.get_visible_devices("GPU")
    return on_onednn and not cv2.checkHardwareSupport(_AVX512)
