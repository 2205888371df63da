"""The pre-norm transformer block that all the families share. Each layer is made with its weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import KerasTensor, layers, ops
from numpy.typing import NDArray

from dbt_tf.backbones.blocks import PLACE_WEIGHTS
from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.utils.errors import InputError

Activation = Callable[[KerasTensor], KerasTensor]

# By the hub's names.
_ACTIVATIONS: dict[str, Activation] = {
    "gelu": lambda x: layers.Activation("gelu")(x),
    "relu": lambda x: layers.Activation("relu")(x),
    **dict.fromkeys(["silu", "swish"], lambda x: layers.Activation("silu")(x)),
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], lambda x: ops.gelu(x, approximate=True)),
    "quick_gelu": lambda x: x * ops.sigmoid(1.702 * x),
}
_USUAL_EPSILON = {"dinov2": 1e-6, "dinov2_with_registers": 1e-6, "vit": 1e-12, "whisper": 1e-5}


class BlockKeys(NamedTuple):
    """A family's names for a block's weights. `scales` are DINOv2's LayerScale factors for each branch."""

    norms: tuple[str, str]
    attention: tuple[str, str, str, str]  # query, key, value and output
    feed_forward: tuple[str, str]
    scales: tuple[str, str] | None = None


def apply_with_weights(layer: layers.Layer, x: KerasTensor, *weights: NDArray[np.floating]) -> KerasTensor:
    """Call `layer` on `x`, which builds it, and then give it `weights`."""
    outputs = layer(x)
    layer.set_weights(weights)
    return outputs


def dense(x: KerasTensor, checkpoint: Checkpoint, name: str, *keys: str) -> KerasTensor:
    """Apply the checkpoint's linear layers under `keys` as one dense layer that joins their outputs."""
    kernels = [checkpoint[f"{key}.weight"] for key in keys]
    biases = [
        checkpoint[f"{key}.bias"] if f"{key}.bias" in checkpoint else np.zeros(len(kernel))
        for key, kernel in zip(keys, kernels, strict=True)
    ]
    layer = layers.Dense(sum(map(len, kernels)), kernel_initializer="zeros", name=name)
    return apply_with_weights(layer, x, np.concatenate(kernels).T, np.concatenate(biases))


def layer_norm(x: KerasTensor, checkpoint: Checkpoint, name: str, key: str) -> KerasTensor:
    epsilon = checkpoint.config.get("layer_norm_eps", _USUAL_EPSILON[checkpoint.family])
    layer = layers.LayerNormalization(epsilon=epsilon, name=name)
    return apply_with_weights(layer, x, checkpoint[f"{key}.weight"], checkpoint[f"{key}.bias"])


def activation(checkpoint: Checkpoint, setting: str) -> Activation:
    """Return the activation that the checkpoint's config names under `setting`."""
    name = checkpoint.config.get(setting, "gelu")
    if name not in _ACTIVATIONS:
        raise InputError(
            f"{checkpoint.name}: its {setting} is {name}. Expected one of {', '.join(_ACTIVATIONS)}"
        )
    return _ACTIVATIONS[name]


def block(
    x: KerasTensor,
    checkpoint: Checkpoint,
    number: int,
    prefix: str,
    keys: BlockKeys,
    heads: int,
    activate: Activation,
    mask: KerasTensor | None = None,
) -> KerasTensor:
    """Apply block `number`, counted from 1, whose weights' keys start with `prefix`.

    A `mask` of shape (batch, tokens, 1) is 0 for padding, to which no token attends, and otherwise 1.
    """
    name = f"block{number}"

    def layer_scale(y: KerasTensor, branch: int) -> KerasTensor:
        if keys.scales is None:
            return y
        factors = checkpoint[prefix + keys.scales[branch]].tolist()
        return layers.Rescaling(factors, name=f"{name}_scale{branch + 1}")(y)

    y = layer_norm(x, checkpoint, f"{name}_norm1", prefix + keys.norms[0])
    y = dense(y, checkpoint, f"{name}_qkv", *(prefix + key for key in keys.attention[:3]))
    y = _attention(y, heads, name, mask)
    y = dense(y, checkpoint, f"{name}_attention", prefix + keys.attention[3])
    x = layers.Add(name=f"{name}_add")([layer_scale(y, 0), x])

    y = layer_norm(x, checkpoint, f"{name}_norm2", prefix + keys.norms[1])
    y = activate(dense(y, checkpoint, f"{name}_dense1", prefix + keys.feed_forward[0]))
    y = dense(y, checkpoint, f"{name}_dense2", prefix + keys.feed_forward[1])
    if mask is None:
        return layers.Add(name=name)([layer_scale(y, 1), x])
    # The padding becomes the mean of the other tokens, so that a head's plain mean needs no mask.
    x = layer_scale(y, 1) + x
    return layers.Add(name=name)([x * mask, ops.expand_dims(mean_token(x, mask), 1) * (1 - mask)])


def place_weights(weights: KerasTensor) -> KerasTensor:
    """Name the weights of a network's last mean, so that `gating.places` can multiply them by a head's."""
    return layers.Identity(name=PLACE_WEIGHTS)(weights)


def mean_token(x: KerasTensor, weights: KerasTensor | None) -> KerasTensor:
    """Return each row's mean token, under any `weights` of shape (batch, tokens, 1)."""
    if weights is None:
        return ops.mean(x, axis=1)
    return ops.sum(x * weights, axis=1) / ops.sum(weights, axis=1)


def _attention(qkv: KerasTensor, heads: int, name: str, mask: KerasTensor | None) -> KerasTensor:
    """Apply multi-head attention to each token's concatenated query, key and value."""
    width = qkv.shape[-1] // 3
    head_width = width // heads
    qkv = layers.Reshape((-1, 3 * heads, head_width), name=f"{name}_heads")(qkv)
    query, key, value = ops.split(ops.transpose(qkv, (0, 2, 1, 3)), 3, axis=1)  # (batch, head, token, width)
    logits = ops.matmul(query * head_width**-0.5, ops.transpose(key, (0, 1, 3, 2)))
    if mask is not None:
        logits -= 1e9 * ops.expand_dims(ops.transpose(1 - mask, (0, 2, 1)), 1)
    outputs = ops.transpose(ops.matmul(ops.softmax(logits), value), (0, 2, 1, 3))
    return layers.Reshape((-1, width), name=f"{name}_join")(outputs)
