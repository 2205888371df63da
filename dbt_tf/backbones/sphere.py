"""The residual network of SphereFace (Liu et al. 2017), which the paper calls ResNet-64. No batch norm."""

import keras
from keras import KerasTensor, layers

from dbt_tf.backbones.blocks import conv, prelu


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
    x = layers.Dropout(dropout, name="dropout")(x)
    x = layers.Flatten(name="flatten")(x)
    return keras.Model(inputs, layers.Dense(embedding_size, dtype="float32", name="embedding")(x), name=name)


def _unit(x: KerasTensor, name: str) -> KerasTensor:
    y = x
    for number in (1, 2):
        small = keras.initializers.RandomNormal(stddev=0.01)  # without batch norm, a unit must start near 0
        y = conv(y, x.shape[-1], 3, f"{name}_conv{number}", kernel_initializer=small)
        y = prelu(y, f"{name}_prelu{number}")
    return layers.Add(name=f"{name}_add")([y, x])
