"""ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2024), for images of any size."""

import math
from typing import Any

import cv2
import keras
import numpy as np
from keras import KerasTensor, layers, ops
from numpy.typing import NDArray

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.backbones.hub.transformer import (
    Activation,
    BlockKeys,
    activation,
    apply_with_weights,
    block,
    layer_norm,
)
from dbt_tf.utils.errors import InputError

_ATTENTION = (
    "attention.attention.query",
    "attention.attention.key",
    "attention.attention.value",
    "attention.output.dense",
)
_VIT = BlockKeys(
    norms=("layernorm_before", "layernorm_after"),
    attention=_ATTENTION,
    feed_forward=("intermediate.dense", "output.dense"),
)
_DINOV2 = BlockKeys(
    norms=("norm1", "norm2"),
    attention=_ATTENTION,
    feed_forward=("mlp.fc1", "mlp.fc2"),
    scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)


def vit(checkpoint: Checkpoint, shape: tuple[int | None, ...]) -> keras.Model:
    """Build a ViT whose output is the class token."""
    image, tokens = _encoder(checkpoint, shape, _VIT, activation(checkpoint, "hidden_act"))
    return keras.Model(image, tokens[:, 0], name="vit")


def dinov2(checkpoint: Checkpoint, shape: tuple[int | None, ...]) -> keras.Model:
    """Build DINOv2 with the output that its own classifiers read: the class token and the others' mean."""
    if checkpoint.config.get("use_swiglu_ffn"):
        keys = _DINOV2._replace(feed_forward=("mlp.weights_in", "mlp.weights_out"))
        image, tokens = _encoder(checkpoint, shape, keys, _swiglu)
    else:
        image, tokens = _encoder(checkpoint, shape, _DINOV2, activation(checkpoint, "hidden_act"))
    features = ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], axis=1)], axis=1)
    return keras.Model(image, features, name="dinov2")


def _encoder(
    checkpoint: Checkpoint, shape: tuple[int | None, ...], keys: BlockKeys, activate: Activation
) -> tuple[KerasTensor, KerasTensor]:
    """Return the input image and the output tokens, of which the class token is the first."""
    config = checkpoint.config
    patch = config["patch_size"]
    if len(shape) != 3 or shape[2] != 3 or any(side is None or side < patch for side in shape[:2]):
        raise InputError(
            f"{checkpoint.name}: takes RGB images of a fixed size, from {patch} pixels up, not {shape}"
        )
    image = keras.Input(shape, name="pixels")
    x = _embeddings(image, checkpoint)
    for index in range(config["num_hidden_layers"]):
        prefix = f"encoder.layer.{index}."
        x = block(x, checkpoint, index + 1, prefix, keys, config["num_attention_heads"], activate)
    return image, layer_norm(x, checkpoint, "final_norm", "layernorm")


def _embeddings(image: KerasTensor, checkpoint: Checkpoint) -> KerasTensor:
    """Return the class token and a token for each patch, with their position embeddings added."""
    x = layers.Rescaling(*_scaling(checkpoint.preprocessing), name="own_scaling")(image)
    kernel = checkpoint["embeddings.patch_embeddings.projection.weight"]
    bias = checkpoint["embeddings.patch_embeddings.projection.bias"]
    patch = checkpoint.config["patch_size"]
    projection = layers.Conv2D(len(bias), patch, strides=patch, name="patches")
    x = apply_with_weights(projection, x, kernel.transpose(2, 3, 1, 0), bias)
    table = _position_table(checkpoint, *x.shape[1:3])
    x = layers.Reshape((-1, len(bias)), name="tokens")(x)
    x = layers.ZeroPadding1D((1, 0), name="class_token")(x)  # the table adds its value
    # No stock layer simply returns its weights, but a dense layer does so for a constant input of 1.
    table_layer = layers.Dense(table.size, use_bias=False, kernel_initializer="zeros", name="positions")
    positions = apply_with_weights(table_layer, ops.ones_like(image[:, 0, 0, :1]), table.reshape(1, -1))
    positions = layers.Reshape(table.shape, name="position_table")(positions)
    return layers.Add(name="embeddings")([x, positions])


def _scaling(settings: dict[str, Any]) -> tuple[list[float], list[float]]:
    """Return the factor and the offset of each channel that a preprocessor's config asks for."""
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    normalize = settings.get("do_normalize", True)
    mean = np.broadcast_to(settings["image_mean"] if normalize else 0, 3)
    deviation = np.broadcast_to(settings["image_std"] if normalize else 1, 3)
    return (factor / deviation).tolist(), (-mean / deviation).tolist()


def _position_table(checkpoint: Checkpoint, height: int, width: int) -> NDArray[np.floating]:
    """Return the position embeddings, resampled to a grid of patches. Row 0 includes the class token."""
    of_class_token, *of_patches = checkpoint["embeddings.position_embeddings"][0]
    side = math.isqrt(len(of_patches))
    # Resizing the identity gives the matrix of the bicubic resize along one axis.
    down = cv2.resize(np.eye(side), (side, height), interpolation=cv2.INTER_CUBIC)
    across = cv2.resize(np.eye(side), (side, width), interpolation=cv2.INTER_CUBIC)
    grid = np.einsum("yi,ijc,xj->yxc", down, np.reshape(of_patches, (side, side, -1)), across, optimize=True)
    first_row = of_class_token + checkpoint["embeddings.cls_token"][0]
    return np.vstack([first_row, grid.reshape(height * width, -1)])


def _swiglu(x: KerasTensor) -> KerasTensor:
    gate, values = ops.split(x, 2, axis=-1)
    return ops.silu(gate) * values
