"""The networks of `keras.applications`, with their ImageNet weights and their own preprocessing."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import keras

from dbt_tf.backbones.blocks import Shape, limit_batch_norm_momentum
from dbt_tf.utils.environment import muted
from dbt_tf.utils.errors import InputError, one_line

_EFFICIENTNET_DEVIATIONS = [0.229, 0.224, 0.225]
_NAMED_WEIGHTS = {"default": "imagenet", "imagenet": "imagenet", "none": None}  # as Keras calls them


def application(name: str, shape: Shape, weights: str) -> keras.Model:
    """Build a network from pixels of 0 to 255, through its own preprocessing, to its last feature map.

    `weights` is "default" or "imagenet", "none", or the path of a file.
    """
    make = getattr(keras.applications, name)
    file = weights_file(weights)
    chosen = weights if file else _NAMED_WEIGHTS[weights.lower()]
    try:
        # Standard output is for results. Keras warns of any size that the weights were not trained at.
        with redirect_stdout(sys.stderr), muted("keras"):
            network = make(include_top=False, weights=chosen, input_shape=shape)
    except Exception as error:  # Keras raises a bare Exception for a failed download
        cause = one_line(error)
        if "URL fetch failure" not in cause:
            raise InputError(f"--backbone {name}, with weights={weights}: {cause}") from error
        raise InputError(
            f"--backbone {name}: cannot get its ImageNet weights ({cause}). Download that file "
            "elsewhere and add --set weights=FILE, or train from scratch with --set weights=none"
        ) from error
    if file and name.startswith("EfficientNetB"):
        _rescale_efficientnet_input(network)
    pixels = keras.Input(shape, name="pixels")
    preprocess_input = sys.modules[make.__module__].preprocess_input
    model = keras.Model(pixels, network(preprocess_input(pixels)), name=name)
    limit_batch_norm_momentum(model)
    return model


def weights_file(weights: str) -> Path | None:
    """Return the file that the setting `weights` names, if it names one."""
    if weights.lower() in _NAMED_WEIGHTS:
        return None
    if not Path(weights).is_file():
        raise InputError(f"weights={weights}: no such file. Expected default, none, or a file of weights")
    return Path(weights)


def _rescale_efficientnet_input(network: keras.Model) -> None:
    """Add the scaling of the input that Keras applies for the ImageNet weights, but not for their file."""
    layer = next(layer for layer in network.layers if isinstance(layer, keras.layers.Normalization))
    mean, variance, count = layer.get_weights()
    layer.set_weights([mean, variance * _EFFICIENTNET_DEVIATIONS, count])
    layer.finalize_state()
