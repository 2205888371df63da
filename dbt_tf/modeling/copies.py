"""Moves weights between two builds of one network."""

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
