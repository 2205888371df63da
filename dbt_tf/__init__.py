"""Detection Booster Training for TensorFlow and Keras.

The names in `__all__` are the public library. They load on first use, so that a command can print its
help without importing TensorFlow.

Example:
    model = dbt_tf.train("photos", out="run")
    model.predict("new.jpg")
    model.export("model.onnx")
"""

from __future__ import annotations

import importlib
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from dbt_tf.api import compare, gate, load, read_noise, train
    from dbt_tf.deploy.model import GatedModel
    from dbt_tf.modeling.batch import NOISE_LABEL
    from dbt_tf.modeling.mixing import mix_noise
    from dbt_tf.modeling.model import DBTModel
    from dbt_tf.studies.study import study

__version__ = "0.4.0"
__all__ = [
    "NOISE_LABEL",
    "DBTModel",
    "GatedModel",
    "backbones",
    "compare",
    "gate",
    "heads",
    "load",
    "losses",
    "mix_noise",
    "read_noise",
    "study",
    "train",
]

_HOMES = {
    "DBTModel": "modeling.model",
    "NOISE_LABEL": "modeling.batch",
    "GatedModel": "deploy.model",
    "mix_noise": "modeling.mixing",
    "study": "studies.study",
    **dict.fromkeys(("train", "compare", "load", "gate", "read_noise"), "api"),
}
_SAVED_CLASSES = {
    "DBTModel": "modeling.model",
    "CosineClassifier": "heads",
    "CombinedMargin": "losses",
    "Hyperspherical": "losses",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        needs_tensorflow = name not in ("DBTModel", "NOISE_LABEL", "study", "load")  # `load` takes ONNX too
        if needs_tensorflow and find_spec("tensorflow") is None:
            raise ImportError(
                f"dbt_tf.{name} needs TensorFlow. Without it, there are only study and DBTModel: give its "
                "`fit` NumPy batches of ({'labelled': x, 'noise': noise}, y)."
            )
        return getattr(importlib.import_module(f"dbt_tf.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"dbt_tf.{name}")
    raise AttributeError(f"module 'dbt_tf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


class _NotYetImported:
    """A subclass holds a class's place in Keras's registry, so `import dbt_tf` is enough to load a model.

    Other libraries, such as KerasHub, go through that registry and expect classes.
    """

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        module = importlib.import_module(f"dbt_tf.{_SAVED_CLASSES[cls.__name__]}")
        return getattr(module, cls.__name__).from_config(config)


@wrapt.when_imported("keras")
def _announce_saved_classes(keras: ModuleType) -> None:
    for name in _SAVED_CLASSES:
        keras.saving.get_custom_objects().setdefault(f"dbt_tf>{name}", type(name, (_NotYetImported,), {}))
