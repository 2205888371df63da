"""Cheaper ways to train two stock layers. The layers stay as they are, so a model saves as stock Keras."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras
from keras import layers, ops

from dbt_tf.utils.keras_internals import mask_of

# The options that a shortcut honours, or that act elsewhere. With any other in use, Keras runs the layer.
_KNOWN = {
    layers.BatchNormalization: {
        *("axis", "momentum", "epsilon", "center", "scale"),
        *(f"{x}_{y}" for x in ("beta", "gamma") for y in ("initializer", "regularizer", "constraint")),
        *("moving_mean_initializer", "moving_variance_initializer"),
    },
    layers.PReLU: {"shared_axes", "alpha_initializer", "alpha_regularizer", "alpha_constraint"},
}


def shortcut(layer: Any, inputs: Any) -> Callable[[Any, Any], Any] | None:
    """A function of both that gives and does what `layer(inputs, training=True)` would, if we have one."""
    if not (type(layer) in _KNOWN and ops.is_tensor(inputs) and _is_plain(layer, inputs)):
        return None
    if isinstance(layer, layers.PReLU):
        return _lean_prelu
    if keras.config.backend() != "tensorflow":
        return None
    from dbt_tf.modeling.tf.fused import can_fuse, fused_batch_norm

    return fused_batch_norm if can_fuse(layer, inputs) else None


def _is_plain(layer: keras.Layer, inputs: Any) -> bool:
    kind: type = type(layer)
    return (
        all((getattr(layer, name, ...) or None) == (usual or None) for name, usual in _unknown(kind))
        and not layer.activity_regularizer
        and keras.backend.standardize_dtype(inputs.dtype) == layer.compute_dtype
        and mask_of(inputs) is None
    )


@functools.cache
def _unknown(kind: type) -> list[tuple[str, Any]]:
    """This Keras's other options, with their defaults."""
    options = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
    return [(x.name, x.default) for x in options if x.default is not x.empty and x.name not in _KNOWN[kind]]


def _lean_prelu(layer: layers.PReLU, inputs: Any) -> Any:
    """Its gradient needs one tensor of the input's size. That of Keras's form needs two."""
    below = ops.relu(-inputs)
    return (inputs + below) - ops.cast(layer.alpha, layer.compute_dtype) * below
