"""The paper's networks, as plain functional Keras models."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from dbt_tf.backbones.cifar_resnet import cifar_resnet
from dbt_tf.backbones.iresnet import iresnet
from dbt_tf.errors import InputError

__all__ = ["build", "names"]

_CLASSIFIERS: dict[str, Callable[..., keras.Model]] = {
    "resnet8": partial(cifar_resnet, blocks=1),
    "resnet20": partial(cifar_resnet, blocks=3),
    "resnet110": partial(cifar_resnet, blocks=18),
}
_EMBEDDERS: dict[str, Callable[..., keras.Model]] = {
    "iresnet_small": partial(iresnet, blocks=(1, 1, 1, 1), width=16, embedding_size=128),
    "iresnet50": partial(iresnet, blocks=(3, 4, 14, 3)),
    "iresnet100": partial(iresnet, blocks=(3, 13, 30, 3)),
}


def names() -> list[str]:
    """The names that `build` takes."""
    return [*_CLASSIFIERS, *_EMBEDDERS]


def build(
    name: str, input_shape: tuple[int | None, ...], classes: int | None = None, **options: Any
) -> keras.Model:
    """Builds a backbone with fresh weights. It does not rescale its inputs.

    Args:
        name: One of `names()`.
        input_shape: Height, width and channels.
        classes: The number of logits. Face backbones take none: they end in the embedding.
        **options: For face backbones, `embedding_size` and `dropout`.

    Example:
        backbone = build("resnet20", input_shape=(32, 32, 3), classes=10)
    """
    if name in _CLASSIFIERS:
        if classes is None:
            raise InputError(f"backbone {name!r} needs `classes`. Face backbones: {', '.join(_EMBEDDERS)}")
        return _CLASSIFIERS[name](name, input_shape, classes=classes, **options)
    if name in _EMBEDDERS:
        if classes is not None:
            raise InputError(
                f"backbone {name!r} ends in an embedding and takes no `classes`. "
                f"Classifiers: {', '.join(_CLASSIFIERS)}"
            )
        return _EMBEDDERS[name](name, input_shape, **options)
    raise InputError(f"unknown backbone {name!r}. Choose from: {', '.join(names())}")
