"""Rebuilds a user's network in the terms that every format has, and finds out early if that is not enough."""

import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from dbt_tf.deploy.exporting import PACKAGES
from dbt_tf.deploy.exporting.formats import Unexportable, write_checked
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.gating.network import Network
from dbt_tf.utils.progress import say

_OTHER_FLOATS = ("float16", "bfloat16", "float64", "mixed_float16", "mixed_bfloat16")
_USUAL_OPERATIONS = """Add AddV2 AvgPool BiasAdd Cast ConcatV2 Const Conv2D DepthwiseConv2dNative Identity
LeakyRelu MatMul Max Maximum MaxPool Mean Minimum Mul Neg NoOp Pack Pad Placeholder Prod ReadVariableOp
RealDiv Relu Relu6 Reshape Rsqrt Shape Sigmoid Softmax Sqrt Squeeze StridedSlice Sub Tanh"""


def portable(network: Network) -> Network:
    """Return the network in float32. If its input has a fixed shape, its recurrent layers are unrolled."""
    unroll = None not in network.backbone.inputs[0].shape[1:]

    def rebuilt(model: keras.Model) -> keras.Model:
        config = keras.saving.serialize_keras_object(model)
        if (plain := _plain(config, unroll)) == config:
            return model
        copy = keras.saving.deserialize_keras_object(plain)
        with tempfile.TemporaryDirectory() as folder:  # a `Normalization` layer would miss `set_weights`
            model.save_weights(path := Path(folder, "own.weights.h5"))
            copy.load_weights(path)
        return copy

    detector = network.detector and rebuilt(network.detector)
    return replace(network, backbone=rebuilt(network.backbone), detector=detector)


def lacking_formats(network: Network) -> dict[str, str]:
    """Return the formats that cannot hold this network, with the reasons. Only an unusual one is tried."""
    network = portable(network)
    spec = tf.TensorSpec(network.backbone.inputs[0].shape)
    graph = tf.function(network.activations, autograph=False).get_concrete_function(spec).graph
    if {operation.type for operation in graph.get_operations()} <= set(_USUAL_OPERATIONS.split()):
        return {}
    serving = Serving(replace(network, class_names=[str(number) for number in range(network.classes)]))
    lacking = {}
    with tempfile.TemporaryDirectory() as folder:
        for kind, packages in PACKAGES.items():
            if not all(map(find_spec, packages)):
                say(f"The backbone has unusual layers. Without the extra [{kind}], that export is untried.")
            elif packages:  # a SavedModel holds all that TensorFlow runs
                try:
                    write_checked(serving, kind, Path(folder, kind), sample={})
                except Unexportable as error:
                    lacking[kind] = error.cause
    return lacking


def _plain(config: Any, unroll: bool) -> Any:
    """Return a serialised model, or any part of one, with those changes."""
    if isinstance(config, list | tuple):
        return type(config)(_plain(item, unroll) for item in config)
    if not isinstance(config, dict):
        return config
    plain = {key: _plain(value, unroll) for key, value in config.items()}
    plain |= {key: "float32" for key in ("dtype", "name") if plain.get(key) in _OTHER_FLOATS}
    return plain | ({"unroll": True} if unroll and "unroll" in plain else {})
