"""Bottleneck networks: ResNet (He et al. 2016) and, with groups, ResNeXt (Xie et al. 2017)."""

from typing import Any

import keras
from keras import layers

from dbt_tf.backbones.blocks import batch_norm, conv, relu


def bottleneck_net(
    name: str,
    input_shape: tuple[int | None, ...],
    *,
    blocks: tuple[int, ...],
    classes: int,
    width: int = 64,
    inner: int = 64,
    groups: int = 1,
    cifar_stem: bool = False,
    last_scale: str = "ones",
) -> keras.Model:
    """`width` is the stem's; `inner` is that of the first stage's 3x3 convolutions, over all groups.

    `last_scale` initialises each block's last batch norm. With "zeros", a block starts as its shortcut
    (Goyal et al. 2017).
    """
    inputs = keras.Input(input_shape, name="image")
    size, stride = (3, 1) if cifar_stem else (7, 2)
    x = relu(batch_norm(conv(inputs, width, size, "stem_conv", stride), "stem_bn"), "stem_relu")
    if not cifar_stem:
        x = layers.ZeroPadding2D(1, name="stem_pool_pad")(x)  # after a ReLU, zeros never win the maximum
        x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    for stage, count in enumerate(blocks):
        for block in range(count):
            stride = 2 if stage and not block else 1
            label = f"stage{stage + 1}_block{block + 1}"
            x = _block(x, inner * 2**stage, 4 * width * 2**stage, stride, groups, last_scale, label)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _block(x: Any, inner: int, width: int, stride: int, groups: int, last_scale: str, name: str) -> Any:
    # The stride is on the 3x3 convolution, as in Xie's code for both networks. He's had it on the first 1x1.
    y = relu(batch_norm(conv(x, inner, 1, f"{name}_conv1"), f"{name}_bn1"), f"{name}_relu1")
    y = relu(batch_norm(conv(y, inner, 3, f"{name}_conv2", stride, groups), f"{name}_bn2"), f"{name}_relu2")
    y = batch_norm(conv(y, width, 1, f"{name}_conv3"), f"{name}_bn3", gamma_initializer=last_scale)
    if x.shape[-1] != width:
        x = batch_norm(conv(x, width, 1, f"{name}_shortcut", stride), f"{name}_shortcut_bn")
    return relu(layers.Add(name=f"{name}_add")([y, x]), f"{name}_relu3")
