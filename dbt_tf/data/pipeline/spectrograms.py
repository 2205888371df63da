"""Builds `tf.data` pipelines from sounds to spectrograms or waveforms, for speech and noise alike."""

from __future__ import annotations

import functools

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.pipeline.front_ends import FrontEnd
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.streams import Stream, parallel_map


def training_batches(
    sounds: Sounds, labels: np.ndarray | None, stream: Stream, frames: int, front: FrontEnd
) -> tf.data.Dataset:
    """Return batches of random crops, with their labels unless `labels` is None, as for noise."""
    length = front.samples_for(frames)
    own = stream.shard.of(stream.rows)
    is_noise = int(labels is None)
    moments = functools.cache(functools.partial(front.moments, sounds))

    def crop(index: int, start: int) -> np.ndarray:
        return front(sounds.read(index, start, length), moments(index), length)

    def read(step: int, chosen: np.ndarray) -> np.ndarray:
        last_starts = np.maximum(sounds.lengths[chosen] - length, 0)
        starts = np.random.default_rng([stream.seed, is_noise, step, 1]).integers(last_starts + 1)
        return np.array(list(map(crop, chosen[own].tolist(), starts[own].tolist())))

    def load(step: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
        crops = call_reader(read, [step, chosen], tf.float32)
        return tf.ensure_shape(crops, [stream.own_rows, *front.shape(frames)])

    return stream.batches(len(sounds), labels, load)


def whole_sound(sounds: Sounds, index: int, front: FrontEnd) -> tuple[np.ndarray, np.ndarray]:
    """Return a sound as a network's input, and as samples from -1 to 1, each as a batch of one row."""
    samples = sounds.read(index, count=front.longest_seconds * RATE)
    prepared = front(samples, front.moments(sounds, index), front.least_samples)
    return np.array([prepared], np.float32), np.array([samples / FULL_SCALE], np.float32)


def whole_sounds(sounds: Sounds, front: FrontEnd) -> tf.data.Dataset:
    """Return every sound once, in order, as `whole_sound` gives it."""

    def batch(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        prepared, samples = call_reader(
            lambda x: whole_sound(sounds, int(x), front), [index], [tf.float32] * 2
        )
        return tf.ensure_shape(prepared, [1, *front.shape()]), tf.ensure_shape(samples, [1, None])

    return parallel_map(tf.data.Dataset.range(len(sounds)), batch)
