"""The ResNets of He et al. (2016) for CIFAR and for ImageNet, and with groups, ResNeXt (Xie et al. 2017)."""

import keras
from keras import KerasTensor, layers, ops

from dbt_tf.backbones.blocks import batch_norm, conv, relu


def cifar_resnet(name: str, input_shape: tuple[int | None, ...], *, blocks: int, classes: int) -> keras.Model:
    """Build a ResNet with `blocks` blocks in each of its three stages, and so 6 * blocks + 2 layers."""
    inputs = keras.Input(input_shape, name="image")
    x = conv(inputs, 16, 3, "stem_conv")
    x = relu(batch_norm(x, "stem_bn"), "stem_relu")
    for stage, width in enumerate((16, 32, 64), start=1):
        for block in range(1, blocks + 1):
            stride = 2 if stage > 1 and block == 1 else 1
            x = _basic_block(x, width, stride, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _basic_block(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    y = conv(x, width, 3, f"{name}_conv1", stride)
    y = relu(batch_norm(y, f"{name}_bn1"), f"{name}_relu1")
    y = conv(y, width, 3, f"{name}_conv2")
    y = batch_norm(y, f"{name}_bn2")
    if stride > 1:
        # He's "option A", without parameters: subsample, and fill the new channels with zeros.
        x = layers.MaxPooling2D(1, strides=stride, name=f"{name}_subsample")(x)
        extra = (width - x.shape[-1]) // 2
        x = ops.pad(x, [(0, 0), (0, 0), (0, 0), (extra, extra)])
    return relu(layers.Add(name=f"{name}_add")([y, x]), f"{name}_relu2")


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
            x = _bottleneck(x, inner * 2**stage, 4 * width * 2**stage, stride, groups, last_scale, label)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _bottleneck(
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
