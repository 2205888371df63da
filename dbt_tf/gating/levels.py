"""Refuses an input that is far emptier or larger than all that a gate was fitted on.

No score of the features can be trusted there. Networks normalise what they get, so the flicker of the last
bit sounds like a clock, and a row in the wrong unit points the same way as a real one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

LEVELS = "levels"  # their name among the activations, and that of their range among the fitted arrays

_FAR = 10  # times
_ODD_SHARE = 0.01  # of a class, so that a stray blank file does not count as what it was fitted on
_EDGE = 32  # samples at each end of a sound, where resampling makes even a constant ring


class Range(NamedTuple):
    """The levels of the inputs that a gate may accept."""

    least_contrast: float
    highest_peak: float

    @classmethod
    def around(cls, levels: np.ndarray, labels: np.ndarray) -> Range:
        """Return the range for these training rows. A class may be blank or silent by nature."""
        contrasts, peaks = levels.T
        least = min(np.quantile(contrasts[labels == label], _ODD_SHARE) for label in np.unique(labels))
        return cls(float(least) / _FAR, float(peaks.max()) * _FAR)

    def holds(self, levels: tf.Tensor) -> tf.Tensor:
        return (levels[:, 0] >= float(self.least_contrast)) & (levels[:, 1] <= float(self.highest_peak))


def levels_of(batch: tf.Tensor) -> tf.Tensor:
    """Return each image's or array's contrast and peak. The contrast is the deviation within its channels."""
    batch = tf.cast(batch, tf.float32)
    axes = list(range(1, batch.shape.rank))
    centred = batch - tf.reduce_mean(batch, axes[:-1] or axes, keepdims=True)
    contrast = tf.sqrt(tf.reduce_mean(tf.square(centred), axes))
    return tf.stack([contrast, tf.reduce_max(tf.abs(batch), axes)], axis=1)


def levels_of_sounds(samples: tf.Tensor) -> tf.Tensor:
    """Return each sound's contrast and peak. The contrast is its widest swing, which no pause dilutes."""
    length = tf.shape(samples)[1]
    edge = tf.minimum(_EDGE, length // 4)
    inner = samples[:, edge : length - edge]
    contrast = tf.reduce_max(inner, 1) - tf.reduce_min(inner, 1)
    return tf.stack([contrast, tf.reduce_max(tf.abs(samples), 1)], axis=1)
