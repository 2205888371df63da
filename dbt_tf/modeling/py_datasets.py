"""Reads a `keras.utils.PyDataset` as a `tf.data.Dataset`."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from dbt_tf.utils.threads import in_threads

_BATCHES_FOR_SHAPES = 3


def from_py_dataset(batches: keras.utils.PyDataset, seed: int | None = None) -> tf.data.Dataset:
    """Return the batches, calling its hooks around each whole pass. Several `workers` become threads.

    Args:
        seed: Shuffles the order of the batches for each epoch, as `fit` does.
    """
    count, rng = batches.num_batches, None if seed is None else np.random.default_rng(seed)
    if count == 0:
        raise ValueError("The PyDataset is empty.")

    def read(index: int) -> Any:
        """Copy the arrays, which `on_epoch_end` may shuffle in place."""
        return tree.map_structure(np.array, tree.lists_to_tuples(batches[int(index)]))

    def epoch() -> Iterator[Any]:
        batches.on_epoch_begin()
        if batches.num_batches != count:
            raise ValueError(f"The PyDataset had {count} batches, and now has {batches.num_batches}.")
        order: Any = itertools.count() if count is None else rng.permutation(count) if rng else range(count)
        for number, batch in enumerate((in_threads if batches.workers > 1 else map)(read, order), start=1):
            if number == count:  # `fit` never asks beyond the last batch
                batches.on_epoch_end()
            yield batch

    some = map(read, range(min(count or _BATCHES_FOR_SHAPES, _BATCHES_FOR_SHAPES)))
    dataset = tf.data.Dataset.from_generator(epoch, output_signature=tree.map_structure(_spec, *some))
    return (
        dataset.repeat() if count is None else dataset.apply(tf.data.experimental.assert_cardinality(count))
    )


def _spec(*arrays: np.ndarray) -> tf.TensorSpec:
    """A length that differs between the arrays is free, as is the batch size."""
    lengths = [x[0] if len(set(x)) == 1 else None for x in zip(*map(np.shape, arrays), strict=True)]
    dtype = arrays[0].dtype
    return tf.TensorSpec([None, *lengths[1:]], keras.config.floatx() if dtype == np.float64 else dtype)
