"""Builds `tf.data` pipelines over `Images`.

A training batch is a function of the seed and the step alone. So a run resumes without replaying batches,
and methods that share a seed see the same labelled rows, whatever else they read.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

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
        epochs, positions = np.divmod(np.arange(start, start + length), self.count)
        with self._lock:
            return np.concatenate(
                [self._permutation(int(e))[positions[epochs == e]] for e in np.unique(epochs)]
            )


@dataclass(frozen=True)
class Stream:
    """Chooses the `rows` examples of the batch for each of `steps`, of which this host reads its `shard`."""

    steps: range
    rows: int
    seed: int
    shard: Shard = WHOLE

    @property
    def own_rows(self) -> int:
        return self.rows // self.shard.hosts

    def batches(
        self, count: int, labels: np.ndarray | None, load: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    ) -> tf.data.Dataset:
        """Return a batch for each step, drawn from `count` examples.

        Args:
            labels: Each example's class. Noise has None, and its batches hold only inputs.
            load: Takes the step and the indices of the whole batch, and returns this shard's inputs.
        """
        order = Shuffle(count, (self.seed, int(labels is None)))

        def choose(step: int) -> tuple[np.ndarray, np.ndarray]:
            chosen = order.take(int(step) * self.rows, self.rows)
            classes = np.zeros(self.rows, np.int32) if labels is None else labels[chosen]
            return chosen, classes

        def batch(step: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
            chosen, classes = (
                tf.ensure_shape(x, [self.rows]) for x in call_reader(choose, [step], [tf.int64, tf.int32])
            )
            inputs = load(step, chosen)
            return inputs if labels is None else (inputs, classes[self.shard.of(self.rows)])

        return parallel_map(tf.data.Dataset.range(self.steps.start, self.steps.stop), batch)


def training_batches(
    images: Images,
    labels: np.ndarray | None,
    stream: Stream,
    size: int,
    augmentation: Augmentation,
    crop: bool = False,
) -> tf.data.Dataset:
    """Return augmented batches of RGB from 0 to 255, with labels unless `labels` is None, as for noise."""
    is_noise = int(labels is None)
    decode = decoder(images, size)
    augmentation = replace(augmentation, shard=stream.shard)

    def load_crops(step: int, chosen: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([stream.seed, is_noise, step, 1 + stream.shard.number])
        return images.load(chosen, size, functools.partial(random_crop, rng=rng))

    def load(step: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
        chosen = chosen[stream.shard.of(stream.rows)]
        pixels = call_reader(load_crops, [step, chosen], tf.uint8) if crop else decode(chosen)
        pixels = tf.ensure_shape(pixels, [stream.own_rows, size, size, 3])
        return augmentation(pixels, tf.stack([2 * stream.seed + is_noise, step]))

    return stream.batches(len(images), labels, load)


def batches_in_order(images: Images, *, rows: int, size: int, crop: bool = False) -> tf.data.Dataset:
    """Return batches that hold every image once, without augmentation, as RGB from 0 to 255."""

    def batch(indices: tf.Tensor) -> tf.Tensor:
        pixels = call_reader(
            lambda chosen: images.load(chosen, size, centre_crop if crop else None), [indices], tf.uint8
        )
        return tf.cast(tf.ensure_shape(pixels, [None, size, size, 3]), tf.float32)

    return parallel_map(tf.data.Dataset.range(len(images)).batch(rows), batch)
