"""ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2024), for images of any size."""

import math
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers, ops

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.backbones.hub.transformer import Block, activation, block, loaded, norm
from dbt_tf.utils.errors import InputError

_ATTENTION = (
    "attention.attention.query",
    "attention.attention.key",
    "attention.attention.value",
    "attention.output.dense",
)
_VIT = Block(("layernorm_before", "layernorm_after"), _ATTENTION, ("intermediate.dense", "output.dense"))
_DINOV2 = Block(
    ("norm1", "norm2"), _ATTENTION, ("mlp.fc1", "mlp.fc2"), ("layer_scale1.lambda1", "layer_scale2.lambda1")
)


def vit(checkpoint: Checkpoint, shape: tuple[Any, ...]) -> keras.Model:
    """Gives the class token."""
    image, tokens = _encoder(checkpoint, shape, _VIT, activation(checkpoint, "hidden_act"))
    return keras.Model(image, tokens[:, 0], name="vit")


def dinov2(checkpoint: Checkpoint, shape: tuple[Any, ...]) -> keras.Model:
    """Gives the class token beside the mean of the others, which is what DINOv2's own classifiers read."""
    if checkpoint.config.get("use_swiglu_ffn"):
        keys = _DINOV2._replace(feed_forward=("mlp.weights_in", "mlp.weights_out"))
        image, tokens = _encoder(checkpoint, shape, keys, _swiglu)
    else:
        image, tokens = _encoder(checkpoint, shape, _DINOV2, activation(checkpoint, "hidden_act"))
    return keras.Model(
        image, ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], axis=1)], axis=1), name="dinov2"
    )


def _encoder(checkpoint: Checkpoint, shape: tuple[Any, ...], keys: Block, activate: Any) -> tuple[Any, Any]:
    config, patch = checkpoint.config, checkpoint.config["patch_size"]
    if len(shape) != 3 or None in shape or shape[2] != 3 or min(shape[:2]) < patch:
        raise InputError(
            f"{checkpoint.name}: takes RGB images of a fixed size, from {patch} pixels up, not {shape}"
        )
    image = keras.Input(shape, name="pixels")
    x = layers.Rescaling(*_scaling(checkpoint.preprocessing), name="own_scaling")(image)
    kernel, bias = (
        checkpoint[f"embeddings.patch_embeddings.projection.{name}"] for name in ("weight", "bias")
    )
    x = loaded(layers.Conv2D(len(bias), patch, patch, name="patches"), x, kernel.transpose(2, 3, 1, 0), bias)
    table = _positions(checkpoint, *x.shape[1:3])
    x = layers.ZeroPadding1D((1, 0), name="class_token")(layers.Reshape((-1, len(bias)), name="tokens")(x))
    # No stock layer is only a table. A dense one on a constant 1 is.
    rows = layers.Dense(table.size, use_bias=False, kernel_initializer="zeros", name="positions")
    rows = loaded(rows, ops.ones_like(image[:, 0, 0, :1]), table.reshape(1, -1))
    x = layers.Add(name="embeddings")([x, layers.Reshape(table.shape, name="position_table")(rows)])
    for index in range(config["num_hidden_layers"]):
        x = block(
            x, checkpoint, index + 1, f"encoder.layer.{index}.", keys, config["num_attention_heads"], activate
        )
    return image, norm(x, checkpoint, "final_norm", "layernorm")


def _scaling(settings: dict[str, Any]) -> tuple[list[float], list[float]]:
    """A factor and an offset for each channel."""
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    moments = (
        (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0, 1)
    )
    mean, deviation = (np.broadcast_to(x, 3) for x in moments)
    return (factor / deviation).tolist(), (-mean / deviation).tolist()


def _positions(checkpoint: Checkpoint, height: int, width: int) -> np.ndarray:
    """What is added to each token: the class token itself, and the table resampled to this grid."""
    first, *rest = checkpoint["embeddings.position_embeddings"][0]
    side = math.isqrt(len(rest))
    down, across = (
        cv2.resize(np.eye(side), (side, n), interpolation=cv2.INTER_CUBIC) for n in (height, width)
    )
    grid = np.einsum("yi,ijc,xj->yxc", down, np.reshape(rest, (side, side, -1)), across, optimize=True)
    return np.vstack([first + checkpoint["embeddings.cls_token"][0], grid.reshape(height * width, -1)])


def _swiglu(x: Any) -> Any:
    gate, values = ops.split(x, 2, axis=-1)
    return ops.silu(gate) * values
