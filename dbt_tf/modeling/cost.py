"""How much of a network's work each of its calls does, as a count of multiplications."""

import math
from typing import Any

import keras

from dbt_tf.modeling.graph import Call, Graph, Part


def multiplications(graph: Graph, batch: Any) -> dict[Call, int]:
    """For each row of `batch`, which settles any length that the graph leaves open."""
    values = [*graph.inputs, *(value for call in graph.calls for value in call.outputs)]
    tensors = Part(Graph(graph.inputs, graph.calls, values), "all")([batch], training=False)
    shapes = {value: tuple(tensor.shape) for value, tensor in zip(values, tensors, strict=True)}

    def count(call: Call) -> int:
        shape, operation = shapes[call.outputs[0]], call.operation
        if type(operation).__name__ == "Matmul":
            return math.prod(shape[1:]) * shapes[call.inputs[0]][-1]
        kernels = [x for x in getattr(operation, "weights", ()) if x.ndim >= 2]
        looks_up = isinstance(operation, keras.layers.Embedding | keras.layers.PReLU)
        return 0 if looks_up else math.prod(shape[1:-1]) * sum(math.prod(x.shape) for x in kernels)

    return {call: count(call) for call in graph.calls}
