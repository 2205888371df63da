"""The CIFAR ResNets of He et al. (2016), of depth 6 * blocks + 2."""

import keras
from keras import KerasTensor, layers, ops

from dbt_tf.backbones.blocks import batch_norm, conv, relu


def cifar_resnet(name: str, input_shape: tuple[int | None, ...], *, blocks: int, classes: int) -> keras.Model:
    """Build a ResNet with `blocks` blocks in each of its three stages. It ends in logits."""
    inputs = keras.Input(input_shape, name="image")
    x = conv(inputs, 16, 3, "stem_conv")
    x = relu(batch_norm(x, "stem_bn"), "stem_relu")
    for stage, width in enumerate((16, 32, 64), start=1):
        for block in range(1, blocks + 1):
            stride = 2 if stage > 1 and block == 1 else 1
            x = _block(x, width, stride, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)


def _block(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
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
