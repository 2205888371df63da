"""What `--backbone` needs from a source of networks, and what the sources share."""

from abc import ABC, abstractmethod
from typing import Any

import keras

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keras_internals import batch_norms

Shape = tuple[int | None, ...]


class Source(ABC):
    """`expected` ends the sentence "expected ...". `pretrained` networks get a gentler recipe.

    Unless all its networks are known to export (`exports`), each is tried before it trains.
    """

    expected: str
    pretrained = True
    exports = True

    @abstractmethod
    def spelled(self, name: str) -> str | None:
        """The name as this source writes it, or None if it has no such network."""

    @abstractmethod
    def classifier(self, recipe: Any, shape: Shape, classes: int) -> keras.Model:
        """`recipe.backbone` as a functional model from inputs of `shape` to logits."""

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        """The user's `chosen` settings, with those that the network decides, such as its input's size.

        Args:
            side: That of a typical image, or None for sound.
        """
        return chosen

    def notes(self, recipe: Any) -> list[str]:
        """What was decided about the network on the user's behalf."""
        return []

    def fingerprint(self, name: str) -> str | None:
        """Of whatever may change under the same name, so that a run is not resumed with other weights."""
        return None


def refuse_weights(recipe: Any) -> None:
    if (weights := getattr(recipe, "weights", "default")).lower() != "default":
        raise InputError(f"weights={weights}: applies to keras.applications, not to {recipe.backbone}")


def with_quick_statistics(model: keras.Model) -> keras.Model:
    """At a momentum of 0.99 or more, batch statistics lag so far that a short run scores at chance."""
    for layer in batch_norms(model):
        layer.momentum = min(layer.momentum, 0.9)
    return model
