"""ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2024), also with registers (Darcet et al. 2024)."""

import math

import cv2
import keras
import numpy as np
from keras import KerasTensor, layers, ops
from numpy.typing import NDArray
from PIL import Image

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.backbones.hub.transformer import (
    Activation,
    BlockKeys,
    activation,
    apply_with_weights,
    block,
    layer_norm,
    mean_token,
    place_weights,
)
from dbt_tf.utils.errors import InputError

_WITH_REGISTERS = "dinov2_with_registers"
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


def dinov2(checkpoint: Checkpoint, shape: tuple[int | None, ...], with_places: bool = False) -> keras.Model:
    """Build DINOv2 with the output that its own classifiers read: the class token and the mean patch.

    Args:
        with_places: Lets DBT's head weight that mean.
    """
    if checkpoint.config.get("use_swiglu_ffn"):
        keys = _DINOV2._replace(feed_forward=("mlp.weights_in", "mlp.weights_out"))
        image, tokens = _encoder(checkpoint, shape, keys, _swiglu)
    else:
        image, tokens = _encoder(checkpoint, shape, _DINOV2, activation(checkpoint, "hidden_act"))
    first_patch = 1 + len(_registers(checkpoint))
    if with_places:
        ones = ops.tile(ops.ones_like(image[:, :1, 0, :1]), (1, tokens.shape[1] - first_patch, 1))
        mean = mean_token(tokens, place_weights(ops.pad(ones, [(0, 0), (first_patch, 0), (0, 0)])))
    else:
        mean = ops.mean(tokens[:, first_patch:], axis=1)
    return keras.Model(image, ops.concatenate([tokens[:, 0], mean], axis=1), name="dinov2")


def _encoder(
    checkpoint: Checkpoint, shape: tuple[int | None, ...], keys: BlockKeys, activate: Activation
) -> tuple[KerasTensor, KerasTensor]:
    """Return the input image and the output tokens, of which the class token is the first."""
    config = checkpoint.config
    patch = checkpoint.side("patch_size")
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
    """Return the class token, any registers, and a token for each patch with its position embedding added."""
    x = layers.Rescaling(*_scaling(checkpoint), name="own_scaling")(image)
    kernel = checkpoint["embeddings.patch_embeddings.projection.weight"]
    bias = checkpoint["embeddings.patch_embeddings.projection.bias"]
    patch = checkpoint.side("patch_size")
    projection = layers.Conv2D(len(bias), patch, strides=patch, name="patches")
    x = apply_with_weights(projection, x, kernel.transpose(2, 3, 1, 0), bias)
    table = _position_table(checkpoint, *x.shape[1:3])
    x = layers.Reshape((-1, len(bias)), name="tokens")(x)
    x = layers.ZeroPadding1D((len(table) - x.shape[1], 0), name="class_token")(x)  # the table adds values
    # No stock layer simply returns its weights, but a dense layer does so for a constant input of 1.
    table_layer = layers.Dense(table.size, use_bias=False, kernel_initializer="zeros", name="positions")
    positions = apply_with_weights(table_layer, ops.ones_like(image[:, 0, 0, :1]), table.reshape(1, -1))
    positions = layers.Reshape(table.shape, name="position_table")(positions)
    return layers.Add(name="embeddings")([x, positions])


def _scaling(checkpoint: Checkpoint) -> tuple[list[float], list[float]]:
    """Return the factor and the offset of each channel that the preprocessor's config asks for."""
    settings = {key: value for key, value in checkpoint.preprocessing.items() if value is not None}
    processor = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    if not settings.get("do_normalize", True):
        settings |= {"image_mean": 0, "image_std": 1}
    elif str(processor or checkpoint.family).lower().startswith("vit"):
        # The defaults of DINOv2's processor are another network's, and so are not taken.
        settings = {"image_mean": 0.5, "image_std": 0.5} | settings
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    for key in ("image_mean", "image_std"):
        if key not in settings:
            raise InputError(
                f"{checkpoint.name}: its preprocessor's config lacks {key}. Add that of its training"
            )
    mean, deviation = np.broadcast_to(settings["image_mean"], 3), np.broadcast_to(settings["image_std"], 3)
    return (factor / deviation).tolist(), (-mean / deviation).tolist()


def _position_table(checkpoint: Checkpoint, height: int, width: int) -> NDArray[np.floating]:
    """Return the class token, any registers, and the position embeddings resampled to a grid of patches."""
    of_class_token, *of_patches = checkpoint["embeddings.position_embeddings"][0]
    if "image_size" in checkpoint.config:
        checkpoint.side("image_size")  # refuses an oblong grid, whose count may yet be a square
    side = math.isqrt(len(of_patches))
    antialias = checkpoint.family == _WITH_REGISTERS
    down, across = _bicubic(side, height, antialias), _bicubic(side, width, antialias)
    grid = np.einsum("yi,ijc,xj->yxc", down, np.reshape(of_patches, (side, side, -1)), across, optimize=True)
    first_row = of_class_token + checkpoint["embeddings.cls_token"][0]
    return np.vstack([first_row, *_registers(checkpoint), grid.reshape(height * width, -1)])


def _bicubic(before: int, after: int, antialias: bool) -> NDArray[np.floating]:
    """Return the matrix of PyTorch's bicubic resize along one axis, by resizing the identity."""
    if antialias:
        identity = Image.fromarray(np.eye(before, dtype=np.float32))
        return np.asarray(identity.resize((before, after), Image.Resampling.BICUBIC))
    return np.asarray(cv2.resize(np.eye(before), (before, after), interpolation=cv2.INTER_CUBIC))


def _registers(checkpoint: Checkpoint) -> list[NDArray[np.float32]]:
    return list(checkpoint["embeddings.register_tokens"][0]) if checkpoint.family == _WITH_REGISTERS else []


def _swiglu(x: KerasTensor) -> KerasTensor:
    gate, values = ops.split(x, 2, axis=-1)
    return ops.silu(gate) * values
