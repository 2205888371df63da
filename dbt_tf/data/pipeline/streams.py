"""`tf.data` pipelines over `Images`.

A training batch is a function of the seed and the step alone. So a run resumes without replaying batches,
and methods that share a seed see the same labelled rows, whatever else they read.
"""

from __future__ import annotations

import functools
import threading
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.images import Images
from dbt_tf.data.pipeline.augment import Augmentation
from dbt_tf.data.pipeline.decoding import decoder
from dbt_tf.data.pipeline.framing import centre_crop, random_crop
from dbt_tf.data.pipeline.parallel import parallel_map
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.shards import WHOLE, Shard


class Shuffle:
    """An endless order that visits all of `count` items in each epoch, in a new permutation."""

    def __init__(self, count: int, seed: tuple[int, ...]) -> None:
        self.count = count
        self._lock = threading.Lock()

        @functools.lru_cache(maxsize=2)  # batches on both sides of an epoch's end are read at once
        def permutation(epoch: int) -> np.ndarray:
            return np.random.default_rng([*seed, epoch]).permutation(count)

        self._permutation = permutation

    def take(self, start: int, length: int) -> np.ndarray:
        epochs, places = np.divmod(np.arange(start, start + length), self.count)
        with self._lock:
            return np.concatenate([self._permutation(int(e))[places[epochs == e]] for e in np.unique(epochs)])


def training_batches(
    images: Images,
    labels: np.ndarray | None,
    *,
    steps: range,
    rows: int,
    size: int,
    augmentation: Augmentation,
    seed: int,
    crop: bool = False,
    shard: Shard = WHOLE,
) -> tf.data.Dataset:
    """One batch for each of `steps`: RGB from 0 to 255, with its labels unless this is noise."""
    stream = int(labels is None)
    order = Shuffle(len(images), (seed, stream))
    own_rows, augmentation = rows // shard.hosts, replace(augmentation, shard=shard)
    decode = decoder(images, size)

    def choose(step: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = order.take(int(step) * rows, rows)[shard.of(rows)]
        return chosen, np.zeros(own_rows, np.int32) if labels is None else labels[chosen]

    def load_crops(step: int, chosen: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([seed, stream, step, 1 + shard.number])
        return images.load(chosen, size, functools.partial(random_crop, rng=rng))

    def batch(step: Any) -> Any:
        chosen, classes = call_reader(choose, [step], [tf.int64, tf.int32])
        pixels = call_reader(load_crops, [step, chosen], tf.uint8) if crop else decode(chosen)
        pixels = augmentation(
            tf.ensure_shape(pixels, [own_rows, size, size, 3]), tf.stack([2 * seed + stream, step])
        )
        return pixels if labels is None else (pixels, tf.ensure_shape(classes, [own_rows]))

    return parallel_map(tf.data.Dataset.range(steps.start, steps.stop), batch)


def batches_in_order(images: Images, *, rows: int, size: int, crop: bool = False) -> tf.data.Dataset:
    """Every image once, without augmentation, on the scale of `training_batches`."""

    def batch(indices: Any) -> Any:
        pixels = call_reader(
            lambda chosen: images.load(chosen, size, centre_crop if crop else None), [indices], tf.uint8
        )
        return tf.cast(tf.ensure_shape(pixels, [None, size, size, 3]), tf.float32)

    return parallel_map(tf.data.Dataset.range(len(images)).batch(rows), batch)
