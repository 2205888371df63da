"""The way from a decoded file to a network's input, in operations that TFLite and ONNX both have.

Neither has OpenCV's area resize or a real Fourier transform of any length, so both are matrix products.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.data.formats.audio import FULL_SCALE, RATE
from dbt_tf.data.pipeline import front_ends
from dbt_tf.data.pipeline.augment import CENTRE_SHARE
from dbt_tf.data.pipeline.front_ends import HOP, POINTS, WINDOW, FrontEnd, Spectrogram, Waveform


def resized(images: tf.Tensor, size: int, crop: bool) -> tf.Tensor:
    """Resize RGB images of any height and width to float32 (batch, size, size, 3), as `Images.load` does."""
    sides = tf.cast(tf.shape(images)[1:3], tf.float32)
    height, width = sides[0], sides[1]
    if crop:
        kept_height = kept_width = tf.round(tf.minimum(height, width) * CENTRE_SHARE)
    else:
        kept_height, kept_width = height, width
    shrinks = kept_height * kept_width > size * size
    both_shrink = tf.minimum(kept_height, kept_width) >= size
    down = _resize_matrix(height, kept_height, size, shrinks, both_shrink)
    across = _resize_matrix(width, kept_width, size, shrinks, both_shrink)
    # In planes, each product is one large one, and a runtime that wants channels first keeps them so.
    planes = tf.cast(tf.transpose(images, [0, 3, 1, 2]), tf.float32)
    planes = tf.matmul(tf.transpose(down), tf.matmul(planes, across))
    planes = tf.reshape(tf.floor(planes + 0.5), [-1, 3, size, size])
    return tf.transpose(planes, [0, 2, 3, 1])


def _resize_matrix(
    length: tf.Tensor, kept: tf.Tensor, size: int, shrinks: tf.Tensor, both_shrink: tf.Tensor
) -> tf.Tensor:
    """Return the (length, size) weights by which OpenCV resizes the central `kept` pixels of an axis.

    `shrinks` says whether the image's area shrinks, and `both_shrink` whether neither of its sides grows.
    """
    old = tf.cast(tf.range(tf.cast(length, tf.int32)), tf.float32)[:, None] - tf.floor((length - kept) / 2)
    new = np.arange(size, dtype=np.float32)[None]
    step = kept / size
    area_weights = tf.nn.relu(tf.minimum(old + 1, (new + 1) * step) - tf.maximum(old, new * step)) / step

    # Asked for areas along an axis that grows, OpenCV blends two neighbours on both axes.
    left = tf.floor(new * kept / size)
    blend = tf.nn.relu(new + 1 - (left + 1) * size / kept)
    positions = _select(shrinks, left + blend - tf.floor(blend), (new + 0.5) * step - 0.5)
    linear_weights = tf.nn.relu(1 - tf.abs(old - tf.minimum(tf.nn.relu(positions), kept - 1)))
    return _select(both_shrink, area_weights, linear_weights)


def _select(condition: tf.Tensor, then: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    """Compute `tf.where` by arithmetic."""
    weight = tf.cast(condition, tf.float32)
    return weight * then + (1 - weight) * otherwise


def sound_in_graph(waveforms: tf.Tensor, settings: FrontEnd, zero: tf.Tensor | None = None) -> tf.Tensor:
    """Turn mono samples between -1 and 1, at 16 kHz, into a network's input, as `whole_sounds` does.

    `zero` is a 0 that a converter cannot know in advance. Adding it to the Fourier basis keeps that from
    being quantised to int8.
    """
    samples = waveforms[:, : settings.longest_seconds * RATE]
    if isinstance(settings, Waveform):
        missing = tf.maximum(settings.least_samples - tf.shape(samples)[1], 0)
        return tf.pad(samples, [[0, 0], [0, missing]])
    samples *= FULL_SCALE
    values = _magnitudes(samples, settings.least_samples, settings, zero)
    # A second product would round otherwise, which the tiny deviation of a very short sound magnifies.
    length = tf.minimum(tf.maximum(tf.shape(samples)[1], WINDOW), front_ends.SECONDS_FOR_MOMENTS * RATE)
    opening = values[:, : (length - WINDOW) // HOP + 1]
    axes = [1] if settings.standardize == "bins" else [1, 2]
    mean = tf.reduce_mean(opening, axes, keepdims=True)
    deviation = tf.sqrt(tf.reduce_mean(tf.square(opening - mean), axes, keepdims=True))
    values = (values - mean) / (deviation + front_ends.LEAST_DEVIATION)
    if settings.spectrum == "two_sided":
        mirrored_bins = np.minimum(np.arange(POINTS), POINTS - np.arange(POINTS)).astype(np.int32)
        values = tf.gather(values, mirrored_bins, axis=2)
    return tf.expand_dims(tf.transpose(values, [0, 2, 1]), 3)


def _magnitudes(
    samples: tf.Tensor, min_samples: int, settings: Spectrogram, zero: tf.Tensor | None
) -> tf.Tensor:
    """Return the spectrogram in shape (batch, frames, bins). A sound repeats until it has `min_samples`."""
    count = tf.shape(samples)[1]
    starts = HOP * tf.range((tf.maximum(count, min_samples) - WINDOW) // HOP + 1)
    indices = (starts[:, None] + np.arange(WINDOW, dtype=np.int32)) % count
    frames = tf.reshape(tf.gather(samples, indices, axis=1), [-1, WINDOW])
    basis = np.fft.rfft(np.diag(front_ends.HAMMING.astype(float)), POINTS)

    def project(part: NDArray[np.floating]) -> tf.Tensor:
        matrix = part.astype(np.float32)
        return tf.matmul(frames, matrix if zero is None else zero + matrix)

    real, imaginary = project(basis.real), project(basis.imag)
    values = tf.sqrt(real * real + imaginary * imaginary)
    values = tf.reshape(values, [tf.shape(samples)[0], -1, basis.shape[1]])
    return tf.math.log(1 + values) if settings.magnitude == "log" else values
