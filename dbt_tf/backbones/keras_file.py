"""A network in a `.keras` file, as a feature extractor.

Its final dense layer is replaced, and its frozen layers train too. If its first layers shrink or centre
pixels of 0 to 255, as `Rescaling` and `preprocess_input` do, it gets those. Otherwise it gets -1 to 1, unless
the setting `centre` says something else.
"""

from pathlib import Path

import keras
import numpy as np
from keras import tree

from dbt_tf.backbones.blocks import Shape, limit_batch_norm_momentum
from dbt_tf.modeling.graph import Graph, flatten
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.keras_files import load_model
from dbt_tf.utils.keras_internals import functional_of

_SIDE_IF_FREE = 64


def load(path: str) -> keras.Model:
    """Load a `.keras` model with one input and one output, or a `DBTModel`'s backbone. No code in it runs."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        model = load_model(path)
    except Exception as error:  # a damaged archive can raise anything
        cause = one_line(error)
        raise InputError(f"{path}: cannot be loaded with Keras's own layers alone: {cause}") from error
    if hasattr(model, "inference_model"):
        model = model.inference_model()
    functional = functional_of(model)
    if functional is None:
        raise InputError(f"{path}: is not a functional model, or a Sequential one with an input shape")
    if len(functional.inputs) != 1 or len(functional.outputs) != 1 or len(functional.inputs[0].shape) != 4:
        raise InputError(
            f"{path}: expected one input of (batch, height, width, channels) and one output, but it maps "
            f"{[x.shape for x in functional.inputs]} to {[x.shape for x in functional.outputs]}"
        )
    return functional


def from_file(path: str, shape: Shape) -> keras.Model:
    """Return the file's network for inputs of `shape`, all trainable and without any final dense layer.

    That layer was trained for other classes. A network for grey images gets the mean of the three channels.
    """
    model = load(path)
    model.trainable = False  # TensorFlow skips a setting that changes nothing, and so the layers below
    model.trainable = True
    own_shape = model.inputs[0].shape[1:]
    to_grey = own_shape[2] == 1 and shape[2] == 3
    given_shape = (*shape[:2], 1) if to_grey else shape
    if any(own not in (None, given) for own, given in zip(own_shape, given_shape, strict=True)):
        raise InputError(f"--backbone {path}: takes inputs of shape {own_shape}, but this run's are {shape}")

    graph = flatten(model)
    top = graph.last_dense()
    features = tree.flatten(graph.outputs)[0] if top is None else top.inputs[0]
    without_top = Graph(graph.inputs, graph.calls_behind([features]), features)
    inputs = keras.Input(shape, name="pixels")
    outputs = without_top.run([keras.ops.mean(inputs, axis=3, keepdims=True) if to_grey else inputs])
    try:
        base = keras.Model(inputs, outputs, name="base")
    except ValueError as error:  # nested models may share the names of their layers
        raise InputError(f"--backbone {path}: {one_line(error)}") from error
    limit_batch_norm_momentum(base)
    return base


def scales_itself(network: keras.Model) -> bool:
    """Return whether the network takes pixels of 0 to 255, by what its first kernel gets for black and white.

    Such a network shrinks that range, or centres it, as Keras's `preprocess_input` for ResNet50 does.
    """
    graph = flatten(network)
    first = next((call for call in graph.calls if call.kernels), graph.calls[-1])
    shape = [length or _SIDE_IF_FREE for length in network.inputs[0].shape[1:]]
    pixels = np.stack([np.zeros(shape), np.full(shape, 255)]).astype(network.inputs[0].dtype)
    black, white = np.asarray(graph.until(first.inputs[0])([pixels], training=False), float)
    span, middle = np.abs(white - black).max(), abs(np.mean(white + black)) / 2
    return bool(span < 255 / 4 or (span < 256 and middle < span / 4))
