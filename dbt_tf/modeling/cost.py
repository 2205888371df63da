"""Counts the multiplications that each call of a network does."""

import math

import keras

from dbt_tf.modeling.graph import Call, Graph, Part
from dbt_tf.utils.keras_internals import Tensor


def multiplications(graph: Graph, batch: Tensor) -> dict[Call, int]:
    """Return each call's multiplications per row. `batch` settles any length that the graph leaves open."""
    values = [*graph.inputs, *(value for call in graph.calls for value in call.outputs)]
    tensors = Part(Graph(graph.inputs, graph.calls, values), "all")([batch], training=False)
    shapes = {value: tuple(tensor.shape) for value, tensor in zip(values, tensors, strict=True)}

    def count(call: Call) -> int:
        output_shape = shapes[call.outputs[0]]
        if type(call.operation).__name__ == "Matmul":
            return math.prod(output_shape[1:]) * shapes[call.inputs[0]][-1]
        if isinstance(call.operation, keras.layers.Embedding | keras.layers.PReLU):
            return 0  # their weights are not kernels
        positions = math.prod(output_shape[1:-1])
        return positions * sum(math.prod(kernel.shape) for kernel in call.kernels)

    return {call: count(call) for call in graph.calls}
