"""The CIFAR ResNets of He et al. (2016), of depth 6 * blocks + 2."""

from typing import Any

import keras
from keras import layers, ops

from dbt_tf.backbones.blocks import batch_norm, conv


def cifar_resnet(name: str, input_shape: tuple[int | None, ...], *, blocks: int, classes: int) -> keras.Model:
    inputs = keras.Input(input_shape, name="image")
    x = layers.ReLU(name="stem_relu")(batch_norm(conv(inputs, 16, 3, "stem_conv"), "stem_bn"))
    for stage, width in enumerate((16, 32, 64), start=1):
        for block in range(1, blocks + 1):
            x = _block(
                x, width, stride=2 if stage > 1 and block == 1 else 1, name=f"stage{stage}_block{block}"
            )
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _block(x: Any, width: int, stride: int, name: str) -> Any:
    y = batch_norm(conv(x, width, 3, f"{name}_conv1", stride), f"{name}_bn1")
    y = layers.ReLU(name=f"{name}_relu1")(y)
    y = batch_norm(conv(y, width, 3, f"{name}_conv2"), f"{name}_bn2")
    if stride > 1:
        # He's "option A", without parameters: subsample, and fill the new channels with zeros.
        x = layers.MaxPooling2D(1, strides=stride, name=f"{name}_subsample")(x)
        extra = (width - x.shape[-1]) // 2
        x = ops.pad(x, [(0, 0), (0, 0), (0, 0), (extra, extra)])
    return layers.ReLU(name=f"{name}_relu2")(layers.Add(name=f"{name}_add")([y, x]))
