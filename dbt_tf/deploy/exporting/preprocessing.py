"""The way from a decoded file to a network's input, in operations that TFLite and ONNX both have.

Neither has OpenCV's area resize or a real Fourier transform of any length, so both are matrix products.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import FULL_SCALE, RATE
from dbt_tf.data.pipeline import spectrograms
from dbt_tf.data.pipeline.framing import CENTRE_SHARE
from dbt_tf.data.pipeline.spectrograms import HOP, POINTS, WINDOW, FrontEnd, Spectrogram, Waveform


def resized(images: Any, size: int, crop: bool) -> Any:
    """As `Images.load`: float32 (batch, size, size, 3) from RGB of any height and width."""
    lengths = tf.cast(tf.shape(images)[1:3], tf.float32)
    height, width = lengths[0], lengths[1]
    if crop:
        height = width = tf.round(tf.minimum(height, width) * CENTRE_SHARE)
    shrinks = height * width > size * size
    both_shrink = tf.minimum(height, width) >= size
    down, across = (
        _resampling(length, part, size, shrinks, both_shrink)
        for length, part in ((lengths[0], height), (lengths[1], width))
    )
    # In planes, each product is one large one, and a runtime that wants channels first keeps them so.
    planes = tf.cast(tf.transpose(images, [0, 3, 1, 2]), tf.float32)
    planes = tf.matmul(tf.transpose(down), tf.matmul(planes, across))
    return tf.transpose(tf.reshape(tf.floor(planes + 0.5), [-1, 3, size, size]), [0, 2, 3, 1])


def _resampling(length: Any, part: Any, size: int, shrinks: Any, both_shrink: Any) -> Any:
    """The (length, size) weights by which OpenCV resizes the central `part` of an axis."""
    old = tf.cast(tf.range(tf.cast(length, tf.int32)), tf.float32)[:, None] - tf.floor((length - part) / 2)
    new, step = np.arange(size, dtype=np.float32)[None], part / size
    area = tf.nn.relu(tf.minimum(old + 1, (new + 1) * step) - tf.maximum(old, new * step)) / step

    # Asked for areas along an axis that grows, OpenCV blends two neighbours on both axes.
    left = tf.floor(new * part / size)
    blend = tf.nn.relu(new + 1 - (left + 1) * size / part)
    places = _either(shrinks, left + blend - tf.floor(blend), (new + 0.5) * step - 0.5)
    neighbours = tf.nn.relu(1 - tf.abs(old - tf.minimum(tf.nn.relu(places), part - 1)))
    return _either(both_shrink, area, neighbours)


def _either(condition: Any, then: Any, otherwise: Any) -> Any:
    weight = tf.cast(condition, tf.float32)
    return weight * then + (1 - weight) * otherwise


def whole_sound(waveforms: Any, settings: FrontEnd, zero: Any = None) -> Any:
    """As `whole_sounds`, from mono samples between -1 and 1, at 16 kHz. For `zero`, see `Serving`."""
    samples = waveforms[:, : settings.longest_seconds * RATE]
    if isinstance(settings, Waveform):
        return tf.pad(samples, [[0, 0], [0, tf.maximum(settings.least_samples - tf.shape(samples)[1], 0)]])
    samples *= FULL_SCALE
    opening = _magnitudes(samples[:, : spectrograms.SECONDS_FOR_MOMENTS * RATE], WINDOW, settings, zero)
    axes = [1] if settings.standardize == "bins" else [1, 2]
    mean = tf.reduce_mean(opening, axes, keepdims=True)
    deviation = tf.sqrt(tf.reduce_mean(tf.square(opening - mean), axes, keepdims=True))
    values = _magnitudes(samples, settings.least_samples, settings, zero)
    values = (values - mean) / (deviation + spectrograms.LEAST_DEVIATION)
    if settings.spectrum == "two_sided":
        values = tf.gather(
            values, np.minimum(np.arange(POINTS), POINTS - np.arange(POINTS)).astype(np.int32), axis=2
        )
    return tf.expand_dims(tf.transpose(values, [0, 2, 1]), 3)


def _magnitudes(samples: Any, least: int, settings: Spectrogram, zero: Any) -> Any:
    """(batch, frames, bins), of samples that repeat until there are `least`."""
    count = tf.shape(samples)[1]
    starts = HOP * tf.range((tf.maximum(count, least) - WINDOW) // HOP + 1)
    places = (starts[:, None] + np.arange(WINDOW, dtype=np.int32)) % count
    frames = tf.reshape(tf.gather(samples, places, axis=1), [-1, WINDOW])
    basis = np.fft.rfft(np.diag(spectrograms.HAMMING.astype(float)), POINTS)
    parts = (part.astype(np.float32) for part in (basis.real, basis.imag))
    real, imaginary = (tf.matmul(frames, part if zero is None else zero + part) for part in parts)
    values = tf.reshape(
        tf.sqrt(real * real + imaginary * imaginary), [tf.shape(samples)[0], -1, basis.shape[1]]
    )
    return tf.math.log(1 + values) if settings.magnitude == "log" else values
