"""Brings both input forms, `mix_noise` and label -1, into one: labelled rows first, then noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops, tree

from dbt_tf.utils.keras_internals import attach, batch_norms, logits_of, mask_of, standardize_inputs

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
            raise ValueError("DBTModel needs labels: batches of (x, y).")
        if is_mixed(x):
            labelled, noise = (standardize_inputs(backbone, x[key]) for key in (LABELLED, NOISE))
            inputs = [ops.concatenate(pair) for pair in zip(labelled, noise, strict=True)]
            return cls(inputs, count_rows(inputs), count_rows(labelled), labels, weights)

        inputs = standardize_inputs(backbone, x)
        rows = count_rows(inputs)
        if noise_label is None:
            return cls(inputs, rows, rows, labels, weights)
        is_noise = ops.cast(_is_noise(tree.flatten(labels)[0], noise_label), "int32")
        order = ops.argsort(is_noise * rows + ops.arange(rows, dtype="int32"))  # stable on every backend
        labelled_rows = ops.sum(1 - is_noise)
        labels, weights = tree.map_structure(
            lambda t: None if t is None else ops.take(t, order[:labelled_rows], axis=0), (labels, weights)
        )
        return cls([ops.take(t, order, axis=0) for t in inputs], rows, labelled_rows, labels, weights)

    @property
    def noise_rows(self) -> Any:
        return self.rows - self.labelled_rows

    def in_domain(self) -> Any:
        """l_ABC, in shape (rows, 1)."""
        return ops.cast(ops.arange(self.rows, dtype="int32") < self.labelled_rows, "float32")[:, None]

    def with_noise_as_class(self, index: int) -> tuple[Any, Any]:
        """Labels and weights for all rows, with noise in class `index` at weight 1."""
        one_hot = len(self.labels.shape) > 1 and self.labels.shape[-1] > 1
        label = ops.arange(index + 1) == index if one_hot else index
        labels = ops.concatenate([self.labels, _rows_of(label, self.labels, self.noise_rows)])
        if self.weights is None:
            return labels, None
        return labels, ops.concatenate([self.weights, _rows_of(1, self.weights, self.noise_rows)])


def is_mixed(x: Any) -> bool:
    return isinstance(x, dict) and x.keys() == {LABELLED, NOISE}


def count_rows(tensors: Any) -> Any:
    """The batch size: an integer if it is static, else a tensor."""
    return ops.shape(tree.flatten(tensors)[0])[0]


def first_rows(tensors: Any, count: Any) -> Any:
    """`tensor[:count]` for each tensor of a structure."""

    def cut(tensor: Any) -> Any:
        if isinstance(count, int) and tensor.shape[0] == count:
            return tensor
        if isinstance(count, int) and tensor.shape[0] is not None:
            # The gradient of a split is a plain copy. That of a slice is several times slower.
            kept = ops.reshape(ops.split(tensor, [count])[0], (count, *ops.shape(tensor)[1:]))
        else:
            kept = tensor[:count]
        return attach(kept, *(None if x is None else x[:count] for x in (mask_of(tensor), logits_of(tensor))))

    return tree.map_structure(cut, tensors)


def join_rows(first: Any, second: Any) -> Any:
    """One tensor's rows after another's, with their sequence masks. Rows without a mask count in full."""
    joined, mask, other = ops.concatenate([first, second]), mask_of(first), mask_of(second)
    if mask is None:
        return joined
    other = _rows_of(True, mask, count_rows(second)) if other is None else other
    return attach(joined, mask=ops.concatenate([mask, other]))


def call_even_if_empty(part: keras.Layer, inputs: list[Any], training: bool) -> Any:
    """Calls `part` on a batch that may turn out to have no rows.

    An empty batch turns batch-norm statistics and gradients to NaN, and a conditional cannot wrap code that
    synchronises replicas. So an empty batch gets one stand-in row, whose every effect is then undone.
    """
    rows = count_rows(inputs)
    if isinstance(rows, int) and rows > 0:
        return part(inputs, training=training)
    # Ones, because a row of zeros has no norm to divide by and is all padding to a mask.
    count = 1 if isinstance(rows, int) else ops.maximum(1 - rows, 0)
    padded = [join_rows(x, _rows_of("" if x.dtype == "string" else 1, x, count)) for x in inputs]
    updated = [layer for layer in batch_norms(part) if training and layer.trainable]
    statistics = [(weight, ops.copy(weight)) for layer in updated for weight in layer.non_trainable_weights]
    outputs = part(padded, training=training)
    for weight, before in statistics:
        weight.assign(ops.where(rows > 0, weight, before))
    return first_rows(outputs, rows)


def _rows_of(value: Any, like: Any, count: Any) -> Any:
    return ops.broadcast_to(ops.cast(value, like.dtype), (count, *ops.shape(like)[1:]))


def _is_noise(labels: Any, noise_label: int) -> Any:
    marked = ops.cast(labels, "float32") == noise_label
    return ops.all(marked, axis=tuple(range(1, len(labels.shape)))) if len(labels.shape) > 1 else marked


def noise_rows(labelled_rows: int, ratio: float) -> int:
    return max(1, round(labelled_rows * ratio))
