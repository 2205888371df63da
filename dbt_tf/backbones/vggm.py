"""VGG-M for spectrograms, as in the VoxCeleb paper (Nagrani et al. 2017). It takes 65 frames or more."""

import keras
from keras import KerasTensor, layers

from dbt_tf.backbones.blocks import batch_norm, relu


def vggm(
    name: str, input_shape: tuple[int | None, ...], *, classes: int, narrowing: int = 1, dropout: float = 0.2
) -> keras.Model:
    """Build VGG-M, which ends in logits.

    `input_shape` is (frequency bins, frames or None, 1). `narrowing` divides every hidden layer's width.
    """

    def unit(
        x: KerasTensor,
        filters: int,
        size: int | tuple[int, int],
        name: str,
        stride: int = 1,
        pad: bool = True,
    ) -> KerasTensor:
        if pad:
            x = layers.ZeroPadding2D(1, name=f"{name}_pad")(x)
        x = layers.Conv2D(filters // narrowing, size, stride, kernel_initializer="he_normal", name=name)(x)
        return relu(batch_norm(x, f"{name}_bn"), f"{name}_relu")

    inputs = keras.Input(input_shape, name="spectrogram")
    x = unit(inputs, 96, 7, "conv1", stride=2)
    x = layers.MaxPooling2D(3, strides=2, name="pool1")(x)
    x = unit(x, 256, 5, "conv2", stride=2)
    x = layers.MaxPooling2D(3, strides=2, name="pool2")(x)
    x = unit(x, 384, 3, "conv3")
    x = unit(x, 256, 3, "conv4")
    x = unit(x, 256, 3, "conv5")
    x = layers.MaxPooling2D((5, 3), strides=(3, 2), name="pool5")(x)
    x = unit(x, 4096, (x.shape[1], 1), "fc6", pad=False)  # spans all frequencies
    x = layers.GlobalAveragePooling2D(name="apool6")(x)
    x = layers.Dropout(dropout, name="dropout6")(x)
    x = layers.Dense(1024 // narrowing, kernel_initializer="he_normal", name="fc7")(x)
    x = relu(batch_norm(x, "fc7_bn"), "fc7_relu")
    x = layers.Dropout(dropout, name="dropout7")(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="logits")(x), name=name)
