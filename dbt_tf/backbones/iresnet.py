"""IResNet, the face network of ArcFace (Deng et al. 2019), which the paper calls ResNet-50 and ResNet-100."""

import keras
from keras import KerasTensor, layers

from dbt_tf.backbones.blocks import batch_norm, conv, prelu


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
    x = layers.Dropout(dropout, name="dropout")(x)
    x = layers.Flatten(name="flatten")(x)
    x = layers.Dense(embedding_size, name="dense")(x)
    return keras.Model(inputs, batch_norm(x, "embedding", scale=False, dtype="float32"), name=name)


def _block(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    y = conv(batch_norm(x, f"{name}_bn1"), width, 3, f"{name}_conv1")
    y = prelu(batch_norm(y, f"{name}_bn2"), f"{name}_prelu")
    y = batch_norm(conv(y, width, 3, f"{name}_conv2", stride), f"{name}_bn3")
    if stride > 1:
        x = batch_norm(conv(x, width, 1, f"{name}_shortcut", stride), f"{name}_shortcut_bn")
    return layers.Add(name=f"{name}_add")([y, x])
