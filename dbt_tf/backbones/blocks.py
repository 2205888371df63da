"""Layers with the settings of the reference networks, where Keras's defaults differ."""

from functools import partial
from typing import Any

import keras
from keras import layers, ops

from dbt_tf.utils.environment import has_gpu


def conv(x: Any, filters: int, size: int, name: str, stride: int = 1, groups: int = 1, **options: Any) -> Any:
    """A convolution without bias, padded equally on all sides, which Keras's "same" is not at stride 2."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    padding = "same" if stride == 1 else "valid"
    options = {"use_bias": False, "kernel_initializer": "he_normal", **options}
    layer = layers.Conv2D(filters, size, strides=stride, padding=padding, groups=groups, name=name, **options)
    if groups > 1 and not has_gpu():
        # Not a subclass: the layer must save as a stock Conv2D, so that the model loads without dbt_tf.
        layer.convolution_op = partial(_as_dense, groups=groups, strides=stride, padding=padding)
    return layer(x)


def batch_norm(x: Any, name: str, **options: Any) -> Any:
    """With Keras's momentum of 0.99, the statistics lag so far that short runs evaluate badly."""
    return layers.BatchNormalization(**{"momentum": 0.9, "epsilon": 1e-5, **options}, name=name)(x)


def relu(x: Any, name: str) -> Any:
    return layers.ReLU(name=name)(x)


def prelu(x: Any, name: str) -> Any:
    return layers.PReLU(keras.initializers.Constant(0.25), shared_axes=[1, 2], name=name)(x)


def _as_dense(inputs: Any, kernel: Any, groups: int, **options: Any) -> Any:
    """A grouped convolution as a block-diagonal dense one, which a CPU trains many times faster."""
    _, _, inputs_per_group, filters = kernel.shape
    blocks = ops.repeat(ops.eye(groups, dtype=inputs.dtype), inputs_per_group, axis=0)
    mask = ops.repeat(blocks, filters // groups, axis=1)
    return ops.conv(inputs, ops.tile(kernel, (1, 1, groups, 1)) * mask, **options)


def with_classes(base: keras.Model, classes: int) -> keras.Model:
    """Pools `base`'s output if it is a map or a sequence, and adds a dense layer of logits."""
    inputs = keras.Input(base.inputs[0].shape[1:])
    x = base(inputs)
    if len(x.shape) > 2:
        x = (layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D)()(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="class_logits")(x), name="network")
