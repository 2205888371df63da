"""The paper's three face networks, which end in an embedding.

- IResNet, the network of ArcFace (Deng et al. 2019), which the paper calls ResNet-50 and ResNet-100.
- The residual network of SphereFace (Liu et al. 2017), which the paper calls ResNet-64. It has no batch norm.
- Inception-ResNet-v1 (Szegedy et al. 2017), in the form that FaceNet's TensorFlow port gave it.
"""

import keras
from keras import KerasTensor, layers

from dbt_tf.backbones.blocks import batch_norm, conv, prelu, relu

KernelSize = int | tuple[int, int]
# A branch is a chain of "same"-padded convolutions, each given as (filters, kernel size).
Branch = list[tuple[int, KernelSize]]

_A: list[Branch] = [[(32, 1)], [(32, 1), (32, 3)], [(32, 1), (32, 3), (32, 3)]]
_B: list[Branch] = [[(128, 1)], [(128, 1), (128, (1, 7)), (128, (7, 1))]]
_C: list[Branch] = [[(192, 1)], [(192, 1), (192, (1, 3)), (192, (3, 1))]]
# In a reduction, each branch's last convolution is unpadded and has stride 2.
_REDUCTION_A: list[Branch] = [[(384, 3)], [(192, 1), (192, 3), (256, 3)]]
_REDUCTION_B: list[Branch] = [[(256, 1), (384, 3)], [(256, 1), (256, 3)], [(256, 1), (256, 3), (256, 3)]]


def iresnet(
    name: str,
    input_shape: tuple[int | None, ...],
    *,
    blocks: tuple[int, ...],
    width: int = 64,
    embedding_size: int = 512,
    dropout: float = 0.4,
) -> keras.Model:
    """Build an IResNet that ends in an embedding. `blocks` has the number of blocks in each stage."""
    inputs = keras.Input(input_shape, name="image")
    x = conv(inputs, width, 3, "stem_conv")
    x = prelu(batch_norm(x, "stem_bn"), "stem_prelu")
    for stage, count in enumerate(blocks):
        for block in range(count):
            stride = 2 if block == 0 else 1
            x = _block(x, width * 2**stage, stride, f"stage{stage + 1}_block{block + 1}")
    x = batch_norm(x, "final_bn")
    x = _flat_dropout(x, dropout)
    x = layers.Dense(embedding_size, name="dense")(x)
    return keras.Model(inputs, batch_norm(x, "embedding", scale=False, dtype="float32"), name=name)


def _flat_dropout(x: KerasTensor, rate: float) -> KerasTensor:
    """Flatten first: dropout on four axes makes TensorFlow give up its layout pass for GPUs."""
    return layers.Dropout(rate, name="dropout")(layers.Flatten(name="flatten")(x))


def _block(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    y = conv(batch_norm(x, f"{name}_bn1"), width, 3, f"{name}_conv1")
    y = prelu(batch_norm(y, f"{name}_bn2"), f"{name}_prelu")
    y = batch_norm(conv(y, width, 3, f"{name}_conv2", stride), f"{name}_bn3")
    if stride > 1:
        x = batch_norm(conv(x, width, 1, f"{name}_shortcut", stride), f"{name}_shortcut_bn")
    return layers.Add(name=f"{name}_add")([y, x])


def sphere(
    name: str,
    input_shape: tuple[int | None, ...],
    *,
    units: tuple[int, ...],
    width: int = 64,
    embedding_size: int = 512,
    dropout: float = 0.0,
) -> keras.Model:
    """Build the network, which ends in an embedding. `units` has the number of residual units per stage."""
    x = inputs = keras.Input(input_shape, name="image")
    for stage, count in enumerate(units, start=1):
        filters = width * 2 ** (stage - 1)
        x = conv(x, filters, 3, f"stage{stage}_conv", 2, use_bias=True, kernel_initializer="glorot_uniform")
        x = prelu(x, f"stage{stage}_prelu")
        for unit in range(1, count + 1):
            x = _unit(x, f"stage{stage}_unit{unit}")
    x = _flat_dropout(x, dropout)
    return keras.Model(inputs, layers.Dense(embedding_size, dtype="float32", name="embedding")(x), name=name)


def _unit(x: KerasTensor, name: str) -> KerasTensor:
    y = x
    for number in (1, 2):
        small = keras.initializers.RandomNormal(stddev=0.01)  # without batch norm, a unit must start near 0
        y = conv(y, x.shape[-1], 3, f"{name}_conv{number}", kernel_initializer=small)
        y = prelu(y, f"{name}_prelu{number}")
    return layers.Add(name=f"{name}_add")([y, x])


def inception_resnet(
    name: str,
    input_shape: tuple[int | None, ...],
    *,
    blocks: tuple[int, int, int],
    narrowing: int = 1,
    embedding_size: int = 512,
    dropout: float = 0.2,
) -> keras.Model:
    """Build the network, which ends in an embedding.

    `blocks` has the numbers of A, B and C blocks. `narrowing` divides every convolution's number of filters.
    """

    def unit(
        x: KerasTensor, filters: int, size: KernelSize, name: str, stride: int = 1, padding: str = "same"
    ) -> KerasTensor:
        options = {"use_bias": False, "kernel_initializer": "he_normal", "name": f"{name}_conv"}
        x = layers.Conv2D(filters // narrowing, size, stride, padding, **options)(x)
        return relu(batch_norm(x, f"{name}_bn", scale=False, epsilon=1e-3), f"{name}_relu")

    def branch(x: KerasTensor, units: Branch, name: str, reduce: bool = False) -> KerasTensor:
        for number, (filters, size) in enumerate(units, start=1):
            if reduce and number == len(units):
                x = unit(x, filters, size, f"{name}_{number}", stride=2, padding="valid")
            else:
                x = unit(x, filters, size, f"{name}_{number}")
        return x

    def residual(x: KerasTensor, branches: list[Branch], scale: float, name: str) -> KerasTensor:
        ends = [branch(x, units, f"{name}_branch{number}") for number, units in enumerate(branches, start=1)]
        y = layers.Concatenate(name=f"{name}_join")(ends)
        y = layers.Conv2D(x.shape[-1], 1, name=f"{name}_up")(y)
        y = layers.Rescaling(scale, name=f"{name}_scale")(y)
        return layers.Add(name=f"{name}_add")([y, x])

    def repeat(x: KerasTensor, count: int, branches: list[Branch], scale: float, name: str) -> KerasTensor:
        for number in range(1, count + 1):
            x = relu(residual(x, branches, scale, f"{name}{number}"), f"{name}{number}_relu")
        return x

    def reduction(x: KerasTensor, branches: list[Branch], name: str) -> KerasTensor:
        ends = [branch(x, units, f"{name}_branch{n}", reduce=True) for n, units in enumerate(branches, 1)]
        pooled = layers.MaxPooling2D(3, strides=2, name=f"{name}_pool")(x)
        return layers.Concatenate(name=f"{name}_join")([*ends, pooled])

    inputs = keras.Input(input_shape, name="image")
    x = unit(inputs, 32, 3, "stem1", stride=2, padding="valid")
    x = unit(x, 32, 3, "stem2", padding="valid")
    x = unit(x, 64, 3, "stem3")
    x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    x = unit(x, 80, 1, "stem4")
    x = unit(x, 192, 3, "stem5", padding="valid")
    x = unit(x, 256, 3, "stem6", stride=2, padding="valid")

    x = repeat(x, blocks[0], _A, scale=0.17, name="a")
    x = reduction(x, _REDUCTION_A, "reduction_a")
    x = repeat(x, blocks[1], _B, scale=0.10, name="b")
    x = reduction(x, _REDUCTION_B, "reduction_b")
    x = repeat(x, blocks[2], _C, scale=0.20, name="c")
    x = residual(x, _C, scale=1.0, name="final")

    x = layers.GlobalAveragePooling2D(name="pool")(x)
    x = layers.Dropout(dropout, name="dropout")(x)
    x = layers.Dense(embedding_size, use_bias=False, name="dense")(x)
    embedding = batch_norm(x, "embedding", scale=False, epsilon=1e-3, dtype="float32")
    return keras.Model(inputs, embedding, name=name)
