"""`tf.data` pipelines from sounds to spectrograms. Speech and noise go the same way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.audio import Sounds
from dbt_tf.data.streams import Shuffle

WINDOW, HOP = 400, 160  # 25 ms and 10 ms
POINTS = 512
LEAST_FRAMES = 65  # what VGG-M's pools need


@dataclass(frozen=True)
class Spectrogram:
    """The fields are the recipe's settings of the same names."""

    spectrum: str = "two_sided"
    magnitude: str = "linear"
    standardize: str = "bins"

    @property
    def bins(self) -> int:
        return POINTS if self.spectrum == "two_sided" else POINTS // 2 + 1

    def __call__(self, samples: Any) -> Any:
        """From (rows, samples) to (rows, bins, frames, 1)."""
        frames = tf.signal.frame(samples, WINDOW, HOP) * np.hamming(WINDOW).astype(np.float32)
        values = tf.abs(tf.signal.rfft(frames, [POINTS]))
        if self.magnitude == "log":
            values = tf.math.log1p(values)
        if self.spectrum == "two_sided":
            values = tf.concat([values, values[..., -2:0:-1]], axis=-1)
        mean, variance = tf.nn.moments(values, [1] if self.standardize == "bins" else [1, 2], keepdims=True)
        values = (values - mean) * tf.math.rsqrt(variance + 1e-6)  # digital silence has no variance
        return tf.transpose(values, [0, 2, 1])[..., None]


def samples_for(frames: int) -> int:
    return WINDOW + (frames - 1) * HOP


def training_batches(
    sounds: Sounds,
    labels: np.ndarray | None,
    *,
    steps: range,
    rows: int,
    frames: int,
    spectrogram: Spectrogram,
    seed: int,
) -> tf.data.Dataset:
    """A batch of random crops for each of `steps`, with labels unless this is noise. Short sounds repeat."""
    stream, length = int(labels is None), samples_for(frames)
    order = Shuffle(len(sounds), (seed, stream))

    def read(step: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = order.take(int(step) * rows, rows)
        room = np.maximum(sounds.lengths[chosen] - length, 0)
        starts = np.random.default_rng([seed, stream, step, 1]).integers(room + 1)
        crops = [
            np.resize(sounds.read(i, int(at), length), length) for i, at in zip(chosen, starts, strict=True)
        ]
        return np.array(crops, np.float32), np.zeros(rows, np.int32) if labels is None else labels[chosen]

    def batch(step: Any) -> Any:
        crops, classes = tf.numpy_function(read, [step], [tf.float32, tf.int32], stateful=False)
        inputs = spectrogram(tf.ensure_shape(crops, [rows, length]))
        return inputs if labels is None else (inputs, tf.ensure_shape(classes, [rows]))

    return tf.data.Dataset.range(steps.start, steps.stop).map(batch, num_parallel_calls=tf.data.AUTOTUNE)


def whole_sounds(sounds: Sounds, spectrogram: Spectrogram, most_frames: int | None = None) -> tf.data.Dataset:
    """Every sound once, as a batch of one row."""

    def read(index: int) -> np.ndarray:
        samples = sounds.read(int(index), count=most_frames and samples_for(most_frames))
        return np.resize(samples, (1, max(len(samples), samples_for(LEAST_FRAMES)))).astype(np.float32)

    def batch(index: Any) -> Any:
        samples = tf.numpy_function(read, [index], tf.float32, stateful=False)
        return spectrogram(tf.ensure_shape(samples, [1, None]))

    return tf.data.Dataset.range(len(sounds)).map(batch, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)
