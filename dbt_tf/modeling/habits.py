"""What people do with any Keras model, and what must therefore work on a `DBTModel`, or be refused."""

import os
from collections.abc import Callable
from typing import Any

import keras

from dbt_tf.modeling.detector import Detector
from dbt_tf.modeling.split import Parts, functional_graph

_FIXED = ("split", "head_width", "background_class", "exposure_weight", "noise_path", "noise_label")


class KerasHabits(keras.Model):
    # `DBTModel` defines these.
    backbone: keras.Model
    split: int | str
    detector: Detector | None
    classifier: keras.Layer | None
    _parts: Parts
    _is_fitting: bool

    def __setattr__(self, name: str, value: Any) -> None:
        """A compiled step would go on with an argument's former value, in silence."""
        if name in vars(self) and name in _FIXED:
            raise AttributeError(f"`{name}` is fixed. Make a new DBTModel of the same backbone.")
        if name in vars(self) and name == "classification_weight":
            if not value >= 0:
                raise ValueError(f"`{name}` must be at least 0. Received: {value}")
            if self._is_fitting:
                raise AttributeError(
                    "`classification_weight` cannot change during `fit`. Set it between calls of `fit`, and "
                    "give each its `initial_epoch`."
                )
            self.train_function = self.test_function = None
        super().__setattr__(name, value)

    def summary(self, *args: Any, print_fn: Callable[..., None] | None = None, **kwargs: Any) -> None:
        """Print the backbone's summary, and then the cut with the weights on either side of it."""
        functional_graph(self.backbone).summary(*args, print_fn=print_fn, **kwargs)
        parts = {
            "before the cut (PEF)": self._parts.pef,
            "after the cut (DDF)": self._parts.ddf,
            "in the detection head, for training only": self.detector,
            "in the classifier, for training only": self.classifier,
        }
        graph = self._parts.pef.graph
        last = next(call for call in graph.calls if graph.outputs[0] in call.outputs)
        lines = [
            f"DBT cuts after {last.name} (split={self.split!r}), whose output is {graph.outputs[0].shape}"
        ]
        lines += [f" {x.count_params():,} weights {where}" for where, x in parts.items() if x is not None]
        (print_fn or print)("\n".join(lines))

    def get_layer(self, name: str | None = None, index: int | None = None) -> keras.Layer:
        """Return a part of this model, such as `detector`, or else a layer of the backbone."""
        is_own = index is not None or name in (layer.name for layer in self.layers)
        return super().get_layer(name, index) if is_own else self.backbone.get_layer(name)

    def save(self, filepath: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save as any model does, but refuse the legacy format, from which it could not be loaded."""
        if os.fspath(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(
                "A DBTModel cannot be loaded from the legacy HDF5 format. Save it as .keras, or save its "
                f"inference_model(). Received: filepath={filepath}"
            )
        super().save(filepath, *args, **kwargs)
