"""Layers with the settings of the reference networks, where Keras's defaults differ."""

from functools import partial
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from dbt_tf.utils.environment import has_gpu
from dbt_tf.utils.keras_internals import Tensor, batch_norms

Shape = tuple[int | None, ...]

PLACE_WEIGHTS = "place_weights"  # a layer's name: see `hub.transformer.place_weights`


def conv(
    x: KerasTensor, filters: int, size: int, name: str, stride: int = 1, groups: int = 1, **options: Any
) -> KerasTensor:
    """Apply a convolution without bias, padded equally on all sides, which "same" is not at stride 2."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    padding = "same" if stride == 1 else "valid"
    options = {"use_bias": False, "kernel_initializer": "he_normal", **options}
    layer = layers.Conv2D(filters, size, strides=stride, padding=padding, groups=groups, name=name, **options)
    if groups > 1 and not has_gpu():
        # Not a subclass: the layer must save as a stock Conv2D, so that the model loads without dbt_tf.
        layer.convolution_op = partial(_as_dense, groups=groups, strides=stride, padding=padding)
    return layer(x)


def batch_norm(x: KerasTensor, name: str, **options: Any) -> KerasTensor:
    """Apply batch norm with a momentum of 0.9. At Keras's 0.99, the statistics of a short run lag too far."""
    options = {"momentum": 0.9, "epsilon": 1e-5, **options}
    return layers.BatchNormalization(name=name, **options)(x)


def relu(x: KerasTensor, name: str) -> KerasTensor:
    return layers.ReLU(name=name)(x)


def prelu(x: KerasTensor, name: str) -> KerasTensor:
    return layers.PReLU(keras.initializers.Constant(0.25), shared_axes=[1, 2], name=name)(x)


def _as_dense(inputs: Tensor, kernel: Tensor, groups: int, **options: Any) -> Tensor:
    """Compute a grouped convolution as a block-diagonal dense one, which a CPU trains many times faster."""
    _, _, inputs_per_group, filters = kernel.shape
    blocks = ops.repeat(ops.eye(groups, dtype=inputs.dtype), inputs_per_group, axis=0)
    mask = ops.repeat(blocks, filters // groups, axis=1)
    return ops.conv(inputs, ops.tile(kernel, (1, 1, groups, 1)) * mask, **options)


def with_classes(base: keras.Model, classes: int) -> keras.Model:
    """Return `base` with a dense layer of logits on top, after pooling if it gives a map or a sequence."""
    inputs = keras.Input(base.inputs[0].shape[1:])
    x = base(inputs)
    if len(x.shape) == 4:
        x = layers.GlobalAveragePooling2D()(x)
    elif len(x.shape) > 2:
        x = layers.GlobalAveragePooling1D()(x)
    logits = layers.Dense(classes, dtype="float32", name="class_logits")(x)
    return keras.Model(inputs, logits, name="network")


def limit_batch_norm_momentum(model: keras.Model) -> None:
    """Cap the momentum at 0.9. From 0.99 up, the statistics lag so far that a short run scores at chance."""
    for layer in batch_norms(model):
        layer.momentum = min(layer.momentum, 0.9)
