"""Moves weights between two builds of one network."""

from typing import Any

import keras
import numpy as np

from dbt_tf.utils.keras_internals import layers_within


def copy_weights(source: keras.Layer | None, target: keras.Layer | None) -> None:
    """Copy the weights. If the two differ in their number of classes, those that both have are copied."""
    if source is None or target is None:
        return
    weights = [np.array(weight) for weight in target.get_weights()]  # a scalar, too, becomes an array
    for old, new in zip(source.get_weights(), weights, strict=True):
        common = tuple(slice(min(lengths)) for lengths in zip(old.shape, new.shape, strict=True))
        new[common] = old[common]
    target.set_weights(weights)
    refresh_normalization(target)


def refresh_normalization(network: keras.Layer) -> None:
    """Make each `Normalization` layer use the weights that were assigned to it. It computes with a copy."""
    for layer in layers_within(network):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


class Snapshot(keras.Layer):
    """Stands in for a copy of a layer that has no whole config. It runs that layer on weights of its own."""

    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(name=layer.name, autocast=False)
        self._layer = lambda: layer  # in which Keras does not look for weights
        for weight in layer.weights:
            self.add_weight(weight.shape, "zeros", weight.dtype, trainable=weight.trainable, name=weight.name)
        self.set_weights(layer.get_weights())
        self.supports_masking, self.built = layer.supports_masking, True

    def call(self, *args: Any, **kwargs: Any) -> Any:
        values = (keras.ops.convert_to_tensor(weight) for weight in self.weights)
        with keras.StatelessScope(list(zip(self._layer().weights, values, strict=True))):
            return self._layer()(*args, **kwargs)

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        return self._layer().compute_output_spec(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}
