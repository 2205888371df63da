"""Inception-ResNet-v1 (Szegedy et al. 2017), in the form that FaceNet's TensorFlow port gave it."""

from typing import Any

import keras
from keras import layers

from dbt_tf.backbones.blocks import batch_norm, relu

# A branch is a row of (filters, kernel size), which is "same"-padded.
Branch = list[tuple[int, int | tuple[int, int]]]

_A: list[Branch] = [[(32, 1)], [(32, 1), (32, 3)], [(32, 1), (32, 3), (32, 3)]]
_B: list[Branch] = [[(128, 1)], [(128, 1), (128, (1, 7)), (128, (7, 1))]]
_C: list[Branch] = [[(192, 1)], [(192, 1), (192, (1, 3)), (192, (3, 1))]]
# In a reduction, each branch's last convolution is unpadded and has stride 2.
_REDUCTION_A: list[Branch] = [[(384, 3)], [(192, 1), (192, 3), (256, 3)]]
_REDUCTION_B: list[Branch] = [[(256, 1), (384, 3)], [(256, 1), (256, 3)], [(256, 1), (256, 3), (256, 3)]]


def inception_resnet(
    name: str,
    input_shape: tuple[int | None, ...],
    *,
    blocks: tuple[int, int, int],
    narrowing: int = 1,
    embedding_size: int = 512,
    dropout: float = 0.2,
) -> keras.Model:
    """`narrowing` divides every width."""

    def unit(x: Any, filters: int, size: Any, name: str, stride: int = 1, padding: str = "same") -> Any:
        options = {"use_bias": False, "kernel_initializer": "he_normal", "name": f"{name}_conv"}
        x = layers.Conv2D(filters // narrowing, size, stride, padding, **options)(x)
        return relu(batch_norm(x, f"{name}_bn", scale=False, epsilon=1e-3), f"{name}_relu")

    def branch(x: Any, units: Branch, name: str, reduce: bool = False) -> Any:
        for number, (filters, size) in enumerate(units, start=1):
            stride, padding = (2, "valid") if reduce and number == len(units) else (1, "same")
            x = unit(x, filters, size, f"{name}_{number}", stride, padding)
        return x

    def residual(x: Any, branches: list[Branch], scale: float, name: str) -> Any:
        ends = [branch(x, units, f"{name}_branch{number}") for number, units in enumerate(branches, start=1)]
        y = layers.Conv2D(x.shape[-1], 1, name=f"{name}_up")(layers.Concatenate(name=f"{name}_join")(ends))
        return layers.Add(name=f"{name}_add")([layers.Rescaling(scale, name=f"{name}_scale")(y), x])

    def repeat(x: Any, count: int, branches: list[Branch], scale: float, name: str) -> Any:
        for number in range(1, count + 1):
            x = relu(residual(x, branches, scale, f"{name}{number}"), f"{name}{number}_relu")
        return x

    def reduction(x: Any, branches: list[Branch], name: str) -> Any:
        ends = [branch(x, units, f"{name}_branch{n}", reduce=True) for n, units in enumerate(branches, 1)]
        pooled = layers.MaxPooling2D(3, strides=2, name=f"{name}_pool")(x)
        return layers.Concatenate(name=f"{name}_join")([*ends, pooled])

    inputs = keras.Input(input_shape, name="image")
    x = unit(inputs, 32, 3, "stem1", 2, "valid")
    x = unit(unit(x, 32, 3, "stem2", 1, "valid"), 64, 3, "stem3")
    x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    x = unit(unit(x, 80, 1, "stem4"), 192, 3, "stem5", 1, "valid")
    x = unit(x, 256, 3, "stem6", 2, "valid")
    x = reduction(repeat(x, blocks[0], _A, 0.17, "a"), _REDUCTION_A, "reduction_a")
    x = reduction(repeat(x, blocks[1], _B, 0.10, "b"), _REDUCTION_B, "reduction_b")
    x = residual(repeat(x, blocks[2], _C, 0.20, "c"), _C, 1.0, "final")
    x = layers.Dropout(dropout, name="dropout")(layers.GlobalAveragePooling2D(name="pool")(x))
    x = layers.Dense(embedding_size, use_bias=False, name="dense")(x)
    return keras.Model(
        inputs, batch_norm(x, "embedding", scale=False, epsilon=1e-3, dtype="float32"), name=name
    )
