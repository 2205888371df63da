"""Cheaper ways to train two stock layers. The layers stay as they are, so a model saves as stock Keras."""

import functools
import inspect
from collections.abc import Callable

import keras
from keras import layers, ops

from dbt_tf.utils.keras_internals import Tensor, mask_of

# The options that a faster call honours, or that act elsewhere. With any other, Keras runs the layer.
_SUPPORTED_OPTIONS = {
    layers.BatchNormalization: {
        "axis",
        "momentum",
        "epsilon",
        "center",
        "scale",
        "beta_initializer",
        "beta_regularizer",
        "beta_constraint",
        "gamma_initializer",
        "gamma_regularizer",
        "gamma_constraint",
        "moving_mean_initializer",
        "moving_variance_initializer",
    },
    layers.PReLU: {"shared_axes", "alpha_initializer", "alpha_regularizer", "alpha_constraint"},
}


def faster_call_of(layer: keras.Operation, inputs: Tensor) -> Callable[[keras.Layer, Tensor], Tensor] | None:
    """Return a cheaper `function(layer, inputs)` that acts as `layer(inputs, training=True)`, or None."""
    if (
        type(layer) not in _SUPPORTED_OPTIONS
        or not ops.is_tensor(inputs)
        or not _is_plain_call(layer, inputs)
    ):
        return None
    if isinstance(layer, layers.PReLU):
        return _lean_prelu
    if keras.config.backend() != "tensorflow":
        return None
    from dbt_tf.modeling.tf_batch_norm import can_fuse, fused_batch_norm

    return fused_batch_norm if can_fuse(layer, inputs) else None


def _is_plain_call(layer: keras.Layer, inputs: Tensor) -> bool:
    """Return whether the call is free of what a faster one skips: other options, penalties, casts, masks."""
    layer_type: type = type(layer)
    for name, default in _unsupported_options(layer_type):
        # Keras may store an option that is off as another empty value, such as {} for None.
        if not hasattr(layer, name) or (getattr(layer, name) or None) != (default or None):
            return False
    return (
        not layer.activity_regularizer
        and keras.backend.standardize_dtype(inputs.dtype) == layer.compute_dtype
        and mask_of(inputs) is None
    )


@functools.cache
def _unsupported_options(layer_type: type) -> list[tuple[str, object]]:
    """Return the layer's options that its faster call ignores, with their defaults in this Keras."""
    options = inspect.signature(layer_type.__init__).parameters.values()  # type: ignore[misc]
    return [
        (option.name, option.default)
        for option in options
        if option.default is not option.empty and option.name not in _SUPPORTED_OPTIONS[layer_type]
    ]


def _lean_prelu(layer: layers.PReLU, inputs: Tensor) -> Tensor:
    """Compute PReLU in a form whose gradient keeps one tensor of the input's size. Keras's keeps two."""
    negative_part = ops.relu(-inputs)
    return (inputs + negative_part) - ops.cast(layer.alpha, layer.compute_dtype) * negative_part
