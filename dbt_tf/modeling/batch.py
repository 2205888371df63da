"""Brings both input forms, `mix_noise` and label -1, into one: labelled rows first, then noise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard, TypeVar

import keras
from keras import ops, tree

from dbt_tf.utils.keras_internals import (
    NestedTensors,
    Tensor,
    attach,
    batch_norms,
    logits_of,
    mask_of,
    standardize_inputs,
)

NOISE_LABEL = -1
LABELLED, NOISE = "labelled", "noise"  # the keys of the inputs that `mix_noise` gives

# A Python integer wherever shapes are static, which XLA needs. Otherwise a scalar tensor.
RowCount: TypeAlias = int | Tensor

_Structure = TypeVar("_Structure", bound=NestedTensors)


@dataclass(frozen=True)
class Batch:
    """One replica's rows, with the labelled rows first and the noise after them.

    `labels` and the sample `weights` cover the labelled rows only. For a backbone with several outputs, they
    are structures of tensors.
    """

    inputs: list[Tensor]
    rows: RowCount
    labelled_rows: RowCount
    labels: Tensor
    weights: Tensor | None

    @classmethod
    def of(cls, data: NestedTensors, backbone: keras.Model, noise_label: int | None) -> Batch:
        """Build a batch from the `data` that `train_step` receives."""
        x, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if labels is None:
            raise ValueError("DBTModel needs labels: batches of (x, y).")
        if is_mixed(x):
            labelled = standardize_inputs(backbone, x[LABELLED])
            noise = standardize_inputs(backbone, x[NOISE])
            inputs = [ops.concatenate(pair) for pair in zip(labelled, noise, strict=True)]
            return cls(inputs, count_rows(inputs), count_rows(labelled), labels, weights)

        inputs = standardize_inputs(backbone, x)
        rows = count_rows(inputs)
        if noise_label is None:
            return cls(inputs, rows, rows, labels, weights)
        is_noise = ops.cast(_is_noise(tree.flatten(labels)[0], noise_label), "int32")
        # Every row has a key of its own, so the sort is stable on every backend.
        order = ops.argsort(is_noise * rows + ops.arange(rows, dtype="int32"))
        labelled_rows = ops.sum(1 - is_noise)

        def take_labelled(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else ops.take(tensor, order[:labelled_rows], axis=0)

        labels, weights = tree.map_structure(take_labelled, (labels, weights))
        inputs = [ops.take(tensor, order, axis=0) for tensor in inputs]
        return cls(inputs, rows, labelled_rows, labels, weights)

    @property
    def noise_rows(self) -> RowCount:
        return self.rows - self.labelled_rows

    def in_domain(self) -> Tensor:
        """Return l_ABC in shape (rows, 1): 1 for a labelled row, and 0 for noise."""
        return ops.cast(ops.arange(self.rows, dtype="int32") < self.labelled_rows, "float32")[:, None]

    def with_noise_as_class(self, index: int) -> tuple[Tensor, Tensor | None]:
        """Return labels and weights for all rows, with noise in the last class, `index`, at weight 1."""
        one_hot = len(self.labels.shape) > 1 and self.labels.shape[-1] > 1
        label = (ops.arange(index + 1) == index) if one_hot else index
        labels = ops.concatenate([self.labels, _filled_rows(label, self.labels, self.noise_rows)])
        if self.weights is None:
            return labels, None
        return labels, ops.concatenate([self.weights, _filled_rows(1, self.weights, self.noise_rows)])


def is_mixed(x: object) -> TypeGuard[Mapping[str, NestedTensors]]:
    """Return whether the inputs `x` have the form that `mix_noise` gives."""
    return isinstance(x, dict) and x.keys() == {LABELLED, NOISE}


def count_rows(tensors: NestedTensors) -> RowCount:
    return ops.shape(tree.flatten(tensors)[0])[0]


def noise_rows(labelled_rows: int, ratio: float) -> int:
    """Return how many noise rows go with so many labelled rows: `ratio` times as many, and at least one."""
    return max(1, round(labelled_rows * ratio))


def first_rows(tensors: _Structure, count: RowCount) -> _Structure:
    """Return `tensor[:count]` for each tensor of a structure, keeping any attached mask and logits."""

    def cut(tensor: Tensor) -> Tensor:
        if isinstance(count, int) and tensor.shape[0] == count:
            return tensor
        if isinstance(count, int) and tensor.shape[0] is not None:
            # The gradient of a split is a plain copy. That of a slice is several times slower.
            kept = ops.reshape(ops.split(tensor, [count])[0], (count, *ops.shape(tensor)[1:]))
        else:
            kept = tensor[:count]
        mask = mask_of(tensor)
        logits = logits_of(tensor)
        return attach(
            kept,
            mask=None if mask is None else mask[:count],
            logits=None if logits is None else logits[:count],
        )

    return tree.map_structure(cut, tensors)


def join_rows(first: Tensor, second: Tensor) -> Tensor:
    """Concatenate the rows of two tensors, and their masks if `first` has one. Missing masks are true."""
    joined = ops.concatenate([first, second])
    first_mask = mask_of(first)
    if first_mask is None:
        return joined
    second_mask = mask_of(second)
    if second_mask is None:
        second_mask = _filled_rows(True, first_mask, count_rows(second))
    return attach(joined, mask=ops.concatenate([first_mask, second_mask]))


def call_even_if_empty(part: keras.Layer, inputs: list[Tensor], training: bool) -> Tensor:
    """Call `part` on a batch that may turn out to have no rows, and return its output or outputs.

    An empty batch turns batch-norm statistics and gradients to NaN, and a conditional cannot wrap code that
    synchronises replicas. So an empty batch gets one dummy row, whose every effect is then undone.
    """
    rows = count_rows(inputs)
    if isinstance(rows, int) and rows > 0:
        return part(inputs, training=training)
    dummy_rows = 1 if isinstance(rows, int) else ops.maximum(1 - rows, 0)
    # Ones, because a row of zeros has no norm to divide by and is all padding to a mask.
    padded = [join_rows(x, _filled_rows("" if x.dtype == "string" else 1, x, dummy_rows)) for x in inputs]
    updated = [layer for layer in batch_norms(part) if training and layer.trainable]
    statistics = [(weight, ops.copy(weight)) for layer in updated for weight in layer.non_trainable_weights]
    outputs = part(padded, training=training)
    for weight, before in statistics:
        weight.assign(ops.where(rows > 0, weight, before))
    return first_rows(outputs, rows)


def _filled_rows(value: Tensor | int | str, like: Tensor, count: RowCount) -> Tensor:
    """Return `count` rows filled with `value`, in the shape and dtype of the rows of `like`."""
    return ops.broadcast_to(ops.cast(value, like.dtype), (count, *ops.shape(like)[1:]))


def _is_noise(labels: Tensor, noise_label: int) -> Tensor:
    """Return for each row whether all the entries of its label equal `noise_label`."""
    matches = ops.cast(labels, "float32") == noise_label
    rank = len(labels.shape)
    return ops.all(matches, axis=tuple(range(1, rank))) if rank > 1 else matches
