"""Bottleneck networks: ResNet (He et al. 2016) and, with groups, ResNeXt (Xie et al. 2017)."""

import keras
from keras import KerasTensor, layers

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
    """Build a ResNet or a ResNeXt that ends in logits.

    Args:
        blocks: The number of blocks in each stage.
        width: The stem's number of filters.
        inner: The number of filters of the first stage's 3x3 convolutions, over all groups.
        cifar_stem: Start with a 3x3 convolution and keep the resolution, for small images.
        last_scale: The initialiser of each block's last batch-norm scale. With "zeros", a block starts as its
            shortcut (Goyal et al. 2017).
    """
    inputs = keras.Input(input_shape, name="image")
    stem_size = 3 if cifar_stem else 7
    stem_stride = 1 if cifar_stem else 2
    x = conv(inputs, width, stem_size, "stem_conv", stem_stride)
    x = relu(batch_norm(x, "stem_bn"), "stem_relu")
    if not cifar_stem:
        x = layers.ZeroPadding2D(1, name="stem_pool_pad")(x)  # after a ReLU, zeros never win the maximum
        x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    for stage, count in enumerate(blocks):
        for block in range(count):
            stride = 2 if stage > 0 and block == 0 else 1
            label = f"stage{stage + 1}_block{block + 1}"
            x = _block(x, inner * 2**stage, 4 * width * 2**stage, stride, groups, last_scale, label)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _block(
    x: KerasTensor, inner: int, width: int, stride: int, groups: int, last_scale: str, name: str
) -> KerasTensor:
    # The stride is on the 3x3 convolution, as in Xie's code for both networks. He's had it on the first 1x1.
    y = conv(x, inner, 1, f"{name}_conv1")
    y = relu(batch_norm(y, f"{name}_bn1"), f"{name}_relu1")
    y = conv(y, inner, 3, f"{name}_conv2", stride, groups)
    y = relu(batch_norm(y, f"{name}_bn2"), f"{name}_relu2")
    y = conv(y, width, 1, f"{name}_conv3")
    y = batch_norm(y, f"{name}_bn3", gamma_initializer=last_scale)
    if x.shape[-1] != width:
        x = batch_norm(conv(x, width, 1, f"{name}_shortcut", stride), f"{name}_shortcut_bn")
    return relu(layers.Add(name=f"{name}_add")([y, x]), f"{name}_relu3")
