"""The paper's networks and pretrained transformers, as plain functional Keras models."""

import inspect
from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import Any

import keras

from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.embedders import inception_resnet, iresnet, sphere
from dbt_tf.backbones.resnets import bottleneck_net, cifar_resnet
from dbt_tf.backbones.vggm import vggm
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hub

__all__ = ["build", "names"]

_deep_net = partial(bottleneck_net, last_scale="zeros")  # or else 33 blocks blow the first steps' loss up
_CLASSIFIERS: dict[str, Callable[..., keras.Model]] = {
    "resnet8": partial(cifar_resnet, blocks=1),
    "resnet20": partial(cifar_resnet, blocks=3),
    "resnet110": partial(cifar_resnet, blocks=18),
    "resnet_small": partial(bottleneck_net, blocks=(1, 1, 1, 1), width=16, inner=16),
    "resnet50": partial(bottleneck_net, blocks=(3, 4, 6, 3)),
    "resnet101": partial(_deep_net, blocks=(3, 4, 23, 3)),
    "resnext101": partial(_deep_net, blocks=(3, 4, 23, 3), inner=128, groups=32),
    "resnext_small": partial(bottleneck_net, blocks=(1, 1, 1), width=8, inner=16, groups=4, cifar_stem=True),
    "resnext101_cifar": partial(_deep_net, blocks=(11, 11, 11), inner=128, groups=32, cifar_stem=True),
    "vggm_small": partial(vggm, narrowing=8),
    "vggm": vggm,
}
_EMBEDDERS: dict[str, Callable[..., keras.Model]] = {
    "iresnet_small": partial(iresnet, blocks=(1, 1, 1, 1), width=16, embedding_size=128),
    "iresnet50": partial(iresnet, blocks=(3, 4, 14, 3)),
    "iresnet100": partial(iresnet, blocks=(3, 13, 30, 3)),
    "sphere_small": partial(sphere, units=(1, 1, 1, 1), width=16, embedding_size=128),
    "sphere64": partial(sphere, units=(3, 8, 16, 3)),
    "inception_resnet_small": partial(inception_resnet, blocks=(3, 1, 0), narrowing=4, embedding_size=128),
    "inception_resnet_v1": partial(inception_resnet, blocks=(5, 10, 5)),
}


def names() -> list[str]:
    """Return the names that `build` takes."""
    return [*_CLASSIFIERS, *_EMBEDDERS]


def embeds(name: str) -> bool:
    """Return whether the named network ends in an embedding, as those for faces do, rather than in logits."""
    return name in _EMBEDDERS


def build(
    name: str, input_shape: tuple[int | None, ...], classes: int | None = None, **options: Any
) -> keras.Model:
    """Build one of the paper's networks with fresh weights, or a pretrained one.

    The paper's do not rescale their inputs. A pretrained one holds its own preprocessing: it takes RGB from 0
    to 255, or samples from -1 to 1 at 16 kHz.

    Args:
        name: One of `names()`; or DINOv2, ViT or Whisper, as `hf://OWNER/NAME` or a folder of the same files.
        input_shape: Height, width and channels. For VGG-M: frequency bins, frames or None, and 1. For
            Whisper: samples or None.
        classes: The number of logits. Face backbones take none: they end in the embedding. Without it, a
            pretrained network ends in its features.
        **options: For face backbones, `embedding_size` and `dropout`. For VGG-M, `dropout`. For `hf://`,
            `revision`.

    Example:
        backbone = build("resnet20", input_shape=(32, 32, 3), classes=10)
    """
    if name not in names() and is_hub(name):
        from dbt_tf.backbones import hub

        _refuse_unknown_options(name, options, known=["revision"])
        base = hub.features(hub.open_checkpoint(name, **options), input_shape)
        return base if classes is None else with_classes(base, classes)
    if name not in names():
        raise InputError(f"unknown backbone {name!r}. Choose from: {', '.join(names())}")
    if name in _CLASSIFIERS and classes is None:
        raise InputError(f"backbone {name!r} needs `classes`. Face backbones: {', '.join(_EMBEDDERS)}")
    if name in _EMBEDDERS and classes is not None:
        raise InputError(
            f"backbone {name!r} ends in an embedding and takes no `classes`. "
            f"Classifiers: {', '.join(_CLASSIFIERS)}"
        )
    make = _EMBEDDERS[name] if classes is None else partial(_CLASSIFIERS[name], classes=classes)
    _refuse_unknown_options(name, options, known=inspect.signature(make).parameters)
    try:
        return make(name, input_shape, **options)
    except ValueError as error:  # from a layer whose input has become too small
        cause = " ".join(str(error).split())
        raise InputError(f"backbone {name!r} cannot take inputs of shape {input_shape}: {cause}") from error


def _refuse_unknown_options(name: str, options: Iterable[str], known: Container[str]) -> None:
    unknown = [option for option in options if option not in known]
    if unknown:
        raise InputError(f"backbone {name!r} takes no {', '.join(unknown)}")
