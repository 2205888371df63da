"""Brings both input forms, `mix_noise` and label -1, into one: labelled rows first, then noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
from keras import tree

from dbt_tf.utils.keras_internals import attach, logits_of, mask_of, standardize_inputs

NOISE_LABEL = -1
LABELLED, NOISE = "labelled", "noise"


@dataclass(frozen=True)
class Batch:
    """One replica's rows. Counts are Python integers wherever shapes are static, which XLA needs."""

    inputs: list[Any]
    rows: Any
    labelled_rows: Any
    labels: Any  # of the labelled rows only, as are the weights
    weights: Any

    @classmethod
    def of(cls, data: Any, backbone: keras.Model, noise_label: int | None) -> Batch:
        """Reads what `train_step` receives."""
        x, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if labels is None:
            raise ValueError(f"DBTModel needs labels: batches of (x, y), with y = {noise_label} for noise.")
        if is_mixed(x):
            labelled, noise = (standardize_inputs(backbone, x[key]) for key in (LABELLED, NOISE))
            inputs = [tf.concat(pair, axis=0) for pair in zip(labelled, noise, strict=True)]
            return cls(inputs, count_rows(inputs), count_rows(labelled), labels, weights)

        is_noise = tf.cast(_is_noise(tree.flatten(labels)[0], noise_label), tf.int32)
        order = tf.argsort(is_noise, stable=True)
        labelled_rows = tf.reduce_sum(1 - is_noise)
        inputs = [tf.gather(tensor, order) for tensor in standardize_inputs(backbone, x)]
        labels, weights = tree.map_structure(
            lambda t: None if t is None else tf.gather(t, order[:labelled_rows]), (labels, weights)
        )
        return cls(inputs, count_rows(inputs), labelled_rows, labels, weights)

    def in_domain(self) -> Any:
        """l_ABC, in shape (rows, 1)."""
        return tf.cast(tf.range(self.rows) < self.labelled_rows, tf.float32)[:, None]

    def with_noise_as_class(self, index: int) -> tuple[Any, Any]:
        """Labels and weights for all rows, with noise in class `index` at weight 1."""
        shape = [self.rows - self.labelled_rows, *self.labels.shape[1:]]
        one_hot = len(shape) > 1 and shape[-1] > 1
        label = tf.one_hot(index, index + 1) if one_hot else index
        labels = tf.concat([self.labels, tf.broadcast_to(tf.cast(label, self.labels.dtype), shape)], axis=0)
        if self.weights is None:
            return labels, None
        ones = tf.ones([shape[0], *self.weights.shape[1:]], self.weights.dtype)
        return labels, tf.concat([self.weights, ones], axis=0)


def is_mixed(x: Any) -> bool:
    return isinstance(x, dict) and x.keys() == {LABELLED, NOISE}


def count_rows(tensors: Any) -> Any:
    """The batch size: an integer if it is static, else a tensor."""
    return keras.ops.shape(tree.flatten(tensors)[0])[0]


def first_rows(tensors: Any, count: Any) -> Any:
    """`tensor[:count]` for each tensor of a structure."""

    def cut(tensor: Any) -> Any:
        if isinstance(count, int) and tensor.shape[0] == count:
            return tensor
        # The gradient of a split is a plain copy. That of a slice is several times slower.
        static = isinstance(count, int) and tensor.shape[0] is not None
        kept = tf.split(tensor, [count, -1])[0] if static else tensor[:count]
        return attach(kept, *(None if x is None else x[:count] for x in (mask_of(tensor), logits_of(tensor))))

    return tree.map_structure(cut, tensors)


def join_rows(first: Any, second: Any) -> Any:
    """One tensor's rows after another's, with their sequence masks. Rows without a mask count in full."""
    joined = tf.concat([first, second], axis=0)
    if (mask := mask_of(first)) is None:
        return joined
    if (other := mask_of(second)) is None:
        other = tf.ones(tf.shape(second)[: mask.shape.rank], mask.dtype)
    return attach(joined, mask=tf.concat([mask, other], axis=0))


def _is_noise(labels: Any, noise_label: int | None) -> Any:
    if noise_label is None:
        return tf.zeros(count_rows(labels), tf.bool)
    marked = tf.cast(labels, tf.float32) == noise_label
    return tf.reduce_all(marked, axis=list(range(1, labels.shape.rank)))
