"""The pre-norm transformer block that all the families share. Each layer is made with its weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import layers, ops

from dbt_tf.backbones.hub.checkpoint import Checkpoint
from dbt_tf.utils.errors import InputError

_ACTIVATIONS = {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}


class Block(NamedTuple):
    """A family's names for a block's weights. `scales` are DINOv2's factors for its two branches."""

    norms: tuple[str, str]
    attention: tuple[str, str, str, str]  # query, key, value and output
    feed_forward: tuple[str, str]
    scales: tuple[str, str] | None = None


def loaded(layer: layers.Layer, x: Any, *weights: np.ndarray) -> Any:
    outputs = layer(x)
    layer.set_weights(weights)
    return outputs


def dense(x: Any, checkpoint: Checkpoint, name: str, *keys: str) -> Any:
    """Several keys give their outputs side by side."""
    kernels = [checkpoint[f"{key}.weight"] for key in keys]
    biases = [
        checkpoint[f"{key}.bias"] if f"{key}.bias" in checkpoint else np.zeros(len(kernel))
        for key, kernel in zip(keys, kernels, strict=True)
    ]
    layer = layers.Dense(sum(map(len, kernels)), kernel_initializer="zeros", name=name)
    return loaded(layer, x, np.concatenate(kernels).T, np.concatenate(biases))


def norm(x: Any, checkpoint: Checkpoint, name: str, key: str) -> Any:
    layer = layers.LayerNormalization(epsilon=checkpoint.config.get("layer_norm_eps", 1e-5), name=name)
    return loaded(layer, x, checkpoint[f"{key}.weight"], checkpoint[f"{key}.bias"])


def activation(checkpoint: Checkpoint, setting: str) -> Callable[[Any], Any]:
    if (name := checkpoint.config.get(setting, "gelu")) not in _ACTIVATIONS:
        raise InputError(
            f"{checkpoint.name}: its {setting} is {name}. Expected one of {', '.join(_ACTIVATIONS)}"
        )
    return lambda x: layers.Activation(_ACTIVATIONS[name])(x)


def block(
    x: Any, checkpoint: Checkpoint, number: int, prefix: str, keys: Block, heads: int, activate: Any
) -> Any:
    """Block `number`, from 1, whose weights' names start with `prefix`."""
    name, width = f"block{number}", x.shape[-1]

    def scaled(y: Any, branch: int) -> Any:
        if keys.scales is None:
            return y
        factors = checkpoint[prefix + keys.scales[branch]].tolist()
        return layers.Rescaling(factors, name=f"{name}_scale{branch + 1}")(y)

    y = norm(x, checkpoint, f"{name}_norm1", prefix + keys.norms[0])
    y = dense(y, checkpoint, f"{name}_qkv", *(prefix + key for key in keys.attention[:3]))
    y = layers.Reshape((-1, 3 * heads, width // heads), name=f"{name}_heads")(y)
    query, key, value = ops.split(ops.transpose(y, (0, 2, 1, 3)), 3, axis=1)
    attention = ops.softmax(ops.matmul(query * (width // heads) ** -0.5, ops.transpose(key, (0, 1, 3, 2))))
    y = layers.Reshape((-1, width), name=f"{name}_join")(
        ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3))
    )
    y = dense(y, checkpoint, f"{name}_attention", prefix + keys.attention[3])
    x = layers.Add(name=f"{name}_add")([scaled(y, 0), x])

    y = norm(x, checkpoint, f"{name}_norm2", prefix + keys.norms[1])
    y = activate(dense(y, checkpoint, f"{name}_dense1", prefix + keys.feed_forward[0]))
    y = dense(y, checkpoint, f"{name}_dense2", prefix + keys.feed_forward[1])
    return layers.Add(name=name)([scaled(y, 1), x])
