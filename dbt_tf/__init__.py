"""Detection Booster Training for TensorFlow and Keras.

The names in `__all__` are the public library. They load on first use, so that a command can print its
help without importing TensorFlow.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from dbt_tf import backbones, heads, losses
    from dbt_tf.data.pipeline.mixing import mix_noise
    from dbt_tf.modeling.batch import NOISE_LABEL
    from dbt_tf.modeling.model import DBTModel
    from dbt_tf.scoring.predictions import load

__version__ = "0.1.0"
__all__ = ["NOISE_LABEL", "DBTModel", "backbones", "heads", "load", "losses", "mix_noise"]

_HOMES = {
    "DBTModel": "modeling.model",
    "NOISE_LABEL": "modeling.batch",
    "load": "scoring.predictions",
    "mix_noise": "data.pipeline.mixing",
}
_SAVED_CLASSES = {
    "DBTModel": "modeling.model",
    "CosineClassifier": "heads",
    "CombinedMargin": "losses",
    "Hyperspherical": "losses",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"dbt_tf.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"dbt_tf.{name}")
    raise AttributeError(f"module 'dbt_tf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


@dataclass
class _NotYetImported:
    """Holds a class's place in Keras's registry, so that `import dbt_tf` is enough to load a saved model."""

    module: str
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(f"dbt_tf.{self.module}"), self.name).from_config(config)


@wrapt.when_imported("keras")
def _announce_saved_classes(keras: ModuleType) -> None:
    for name, module in _SAVED_CLASSES.items():
        keras.saving.get_custom_objects().setdefault(f"dbt_tf>{name}", _NotYetImported(module, name))
