"""Says which rows each step gets, and builds `tf.data` pipelines over `Images`."""

import functools
import os
import re
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from io import FileIO
from operator import itemgetter

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.images import Cached, Images
from dbt_tf.data.pipeline.augment import Augmentation, centre_crop, random_crop
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.shards import WHOLE, Shard

_PARALLEL_CALLS = min(2 * (os.cpu_count() or 1), 16)

_MOST_OPEN_FILES = 32  # for each batch that is being read


def parallel_map(dataset: tf.data.Dataset, function: Callable[..., object]) -> tf.data.Dataset:
    """Map in parallel, keeping the order. Autotuning stays off in every dataset made from the result.

    The autotuner settles on too few threads. Worse, an iterator that reaches its end waits for it to wake,
    which takes up to as long as it has run, or a minute.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.map(function, num_parallel_calls=_PARALLEL_CALLS).with_options(options)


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


def decoder(images: Images, size: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """Return a function for `Dataset.map`, which does `images.load` for a tensor of indices.

    Aligned faces and mined noise are JPEGs at the model's size, which TensorFlow decodes without Python.
    Other images go through `Images.load`, and only once if they all fit in memory.
    """
    if images.packed and (plain := _plain_jpeg(size)).match(images.read(0)):
        return lambda indices: _decode_jpegs(images, indices, size, plain)
    if Cached.fits(images, size):
        images = Cached.of(images, size)
    return lambda indices: call_reader(lambda chosen: images.load(chosen, size), [indices], tf.uint8)


def _plain_jpeg(size: int) -> re.Pattern[bytes]:
    """Match a whole, square colour JPEG as libjpeg writes it: with no EXIF block that could turn it."""
    start, tables = rb"\xff\xd8\xff\xe0\x00\x10.{14}", rb"(?:\xff\xdb\x00\x43.{65}){1,3}"
    frame = re.escape(b"\xff\xc0\x00\x11\x08" + struct.pack(">HH", size, size) + b"\x03")
    return re.compile(start + tables + frame + rb".*+(?<=\xff\xd9)", re.DOTALL)


def _decode_jpegs(images: Images, indices: tf.Tensor, size: int, plain: re.Pattern[bytes]) -> tf.Tensor:
    def read(chosen: np.ndarray) -> np.ndarray:
        return np.array(list(filter(plain.match, _read(images.extents(chosen)))), object)

    def decode(jpeg: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE"), [size, size, 3])

    jpegs = tf.ensure_shape(call_reader(read, [indices], tf.string), [None])
    rows = tf.size(indices, tf.int64)
    # Only a dataset can catch an error. With an element for each record, it would take half as long again.
    decode_all = partial(tf.map_fn, decode, fn_output_signature=tf.uint8)
    whole = tf.data.Dataset.from_tensors(jpegs).map(decode_all).ignore_errors()
    nothing = tf.data.Dataset.from_tensors(tf.zeros([0, size, size, 3], tf.uint8))
    pixels = whole.concatenate(nothing).take(1).get_single_element()
    # A batch with a record of another kind goes the general way, which reads that record or names it.
    return tf.cond(
        tf.shape(pixels, tf.int64)[0] == rows,
        lambda: pixels,
        lambda: call_reader(lambda x: images.load(x, size), [indices], tf.uint8),
    )


def _read(extents: np.ndarray) -> list[bytes]:
    """Return the bytes of each extent. TensorFlow cannot read at an offset, and `map` runs no Python."""
    records: list[bytes] = []
    for first in range(0, len(extents), _MOST_OPEN_FILES):
        paths, starts, lengths = zip(*extents[first : first + _MOST_OPEN_FILES].tolist(), strict=True)
        with ExitStack() as stack:
            opened = {path: stack.enter_context(FileIO(path)) for path in set(paths)}
            files = list(map(opened.__getitem__, paths))
            seeks, reads = map(FileIO.seek, files, starts), map(FileIO.read, files, lengths)
            records += map(itemgetter(1), zip(seeks, reads, strict=True))  # in turns: Windows has no `pread`
    return records
