"""Layers with the settings of the reference networks, where Keras's defaults differ."""

from __future__ import annotations

from typing import Any

from keras import layers


def conv(x: Any, filters: int, size: int, name: str, stride: int = 1) -> Any:
    """A convolution without bias, padded equally on all sides, which Keras's "same" is not at stride 2."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    padding = "same" if stride == 1 else "valid"
    return layers.Conv2D(
        filters,
        size,
        strides=stride,
        padding=padding,
        use_bias=False,
        kernel_initializer="he_normal",
        name=name,
    )(x)


def batch_norm(x: Any, name: str, **options: Any) -> Any:
    """With Keras's momentum of 0.99, the statistics lag so far that short runs evaluate badly."""
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name, **options)(x)
