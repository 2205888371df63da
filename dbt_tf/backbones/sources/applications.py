"""The networks of `keras.applications`, with their ImageNet weights and their own preprocessing."""

import inspect
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import keras

from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.sources.source import Shape, Source, with_quick_statistics
from dbt_tf.recipes.own import OwnImageRecipe
from dbt_tf.utils.errors import InputError, one_line

_EFFICIENTNET_DEVIATIONS = [0.229, 0.224, 0.225]


class Applications(Source):
    expected = "a name from keras.applications such as MobileNetV2 or EfficientNetB0"

    def spelled(self, name: str) -> str | None:
        names = {known.lower(): known for known in dir(keras.applications) if known[0].isupper()}
        return names.get(name.lower().removeprefix("keras.applications."))

    def classifier(self, recipe: Any, shape: Shape, classes: int) -> keras.Model:
        if not isinstance(recipe, OwnImageRecipe):
            raise InputError(
                f"--backbone {recipe.backbone}: takes photos. For sound, try vggm_small, vggm or resnet_small"
            )
        return with_classes(application(recipe.backbone, shape, recipe.weights), classes)

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        return chosen if side is None else {"centre": "none"} | chosen  # its own preprocessing follows


def application(name: str, shape: Shape, weights: str) -> keras.Model:
    """From pixels of 0 to 255, through the network's own preprocessing, to its last feature map."""
    make = getattr(keras.applications, name)
    chosen = {"default": "imagenet", "imagenet": "imagenet", "none": None}.get(weights.lower(), weights)
    if chosen not in ("imagenet", None) and not Path(weights).is_file():
        raise InputError(f"weights={weights}: no such file. Expected default, none, or a file of weights")
    try:
        # Standard output is for results. Keras warns of any size that the weights were not trained at.
        with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
            network = make(include_top=False, weights=chosen, input_shape=shape)
    except Exception as error:  # Keras raises a bare Exception for a failed download
        cause = one_line(error)
        if "URL fetch failure" not in cause:
            raise InputError(f"--backbone {name}, with weights={weights}: {cause:.300}") from error
        raise InputError(
            f"--backbone {name}: cannot get its ImageNet weights ({cause:.300}). Download that file "
            "elsewhere and add --set weights=FILE, or train from scratch with --set weights=none"
        ) from error
    if _needs_rescaling(name, weights):
        _rescale(network)
    pixels = keras.Input(shape, name="pixels")
    module: Any = inspect.getmodule(make)
    return with_quick_statistics(keras.Model(pixels, network(module.preprocess_input(pixels)), name=name))


def _needs_rescaling(name: str, weights: str) -> bool:
    """Keras divides EfficientNet's input once more for its ImageNet weights, but not for their file."""
    return name.startswith("EfficientNetB") and weights.lower() not in ("default", "imagenet", "none")


def _rescale(network: keras.Model) -> None:
    layer = next(layer for layer in network.layers if isinstance(layer, keras.layers.Normalization))
    mean, variance, count = layer.get_weights()
    layer.set_weights([mean, variance * _EFFICIENTNET_DEVIATIONS, count])
    layer.finalize_state()
