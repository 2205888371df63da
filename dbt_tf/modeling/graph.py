"""A Keras model as a flat list of calls, any part of which can be run.

`keras.Model(inner_tensors, outputs)` cannot start inside a nested model, and that is where a pretrained
base has its first layers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import tree

from dbt_tf.modeling.fast_layers import faster_call_of
from dbt_tf.utils.keras_internals import NestedTensors, Tensor, functional_of, nodes


@dataclass(frozen=True, eq=False)
class Value:
    """One tensor of the graph. A nested model that is called twice has other values each time."""

    shape: tuple[int | None, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer or a `keras.ops` function, with `Value`s in place of its tensors."""

    name: str
    operation: keras.Operation
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Value]
    outputs: list[Value]

    @property
    def kernels(self) -> list[keras.Variable]:
        """The operation's weights that have two axes or more."""
        return [weight for weight in getattr(self.operation, "weights", ()) if weight.ndim >= 2]


@dataclass
class Graph:
    """A model's calls, in an order in which they can run.

    `outputs` is a `Value` or any structure of them, as the model's own outputs are. `named` has the outputs
    of every layer and nested model, under names such as `base/conv1`.
    """

    inputs: list[Value]
    calls: list[Call] = field(default_factory=list)
    outputs: Any = None
    named: dict[str, list[Value]] = field(default_factory=dict)

    def run(self, inputs: list[Tensor], training: bool | None = None) -> Tensor:
        """Compute the output or outputs from real or symbolic tensors.

        `training` only decides whether `fast_layers` apply. Layers learn the mode from Keras's call context.
        """
        tensors = dict(zip(self.inputs, inputs, strict=True))

        def with_tensors(structure: Any) -> Any:
            return tree.map_structure(lambda x: tensors[x] if isinstance(x, Value) else x, structure)

        for call in self.calls:
            args, kwargs = with_tensors((call.args, call.kwargs))
            faster_call = None
            if len(args) == len(call.inputs) == 1 and kwargs.get("training", training):
                faster_call = faster_call_of(call.operation, args[0])
            if faster_call is None:
                outputs = call.operation(*args, **kwargs)
            else:
                outputs = faster_call(call.operation, args[0])
            tensors.update(zip(call.outputs, tree.flatten(outputs), strict=True))
        return with_tensors(self.outputs)

    def last_dense(self) -> Call | None:
        """Return the dense layer's call that ends the model, before any activations, or None."""
        for call in reversed(self.calls):
            if not isinstance(call.operation, keras.layers.Activation | keras.layers.Softmax):
                return call if isinstance(call.operation, keras.layers.Dense) else None
        return None

    def until(self, outputs: Any) -> Part:
        """Return a layer that computes `outputs`, any structure of this graph's values, from its inputs."""
        return Part(Graph(self.inputs, self.calls_behind(tree.flatten(outputs)), outputs), "part")

    def after(self, value: Value, output: Value) -> Graph:
        """Return the calls from `value` to `output`. Their inputs are `value` and all else they read."""
        reached, calls = {value}, []
        for call in self.calls_behind([output]):
            if not reached.isdisjoint(call.inputs):
                reached.update(call.outputs)
                calls.append(call)
        others = dict.fromkeys(x for call in calls for x in call.inputs if x not in reached)
        return Graph([value, *others], calls, output)

    def calls_behind(self, values: Iterable[Value]) -> list[Call]:
        """Return the calls that `values` depend on, in the graph's order."""
        wanted = set(values)
        found = []
        for call in reversed(self.calls):
            if not wanted.isdisjoint(call.outputs):
                wanted.update(call.inputs)
                found.append(call)
        return found[::-1]


class Part(keras.Layer):
    """Some of a model's calls as one layer, on that model's own weights. It takes a list of tensors."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.supports_masking = True
        self.graph = graph
        # Keras finds a layer's weights through its attributes, and does not look into a `Graph`.
        self.members = [call.operation for call in graph.calls if isinstance(call.operation, keras.Layer)]
        self.built = True

    def call(self, inputs: list[Tensor], training: bool | None = None) -> NestedTensors:
        return self.graph.run(inputs, training)

    def compute_mask(self, inputs: list[Tensor], previous_mask: list[Tensor | None]) -> None:
        """Return no mask: the layers within have attached their own to the outputs."""


def flatten(functional: keras.Model) -> Graph:
    """Return a functional model as a `Graph`, with the calls of any nested models inlined."""
    graph = Graph([Value(x.shape, x.dtype) for x in functional.inputs])
    outputs = _inline(graph, functional, graph.inputs, prefix="", training=None)
    graph.outputs = outputs[0] if len(outputs) == 1 else tree.pack_sequence_as(functional.output, outputs)
    return graph


def _inline(
    graph: Graph, model: keras.Model, inputs: list[Value], prefix: str, training: bool | None
) -> list[Value]:
    """Append the calls of `model` on `inputs` to `graph`, and return the model's outputs."""
    values = {id(tensor): value for tensor, value in zip(model.inputs, inputs, strict=True)}
    for node in nodes(model):
        name = prefix + node.operation.name
        args, kwargs = tree.map_structure(lambda x: values.get(id(x), x), (node.args, node.kwargs))
        if training is not None and isinstance(node.operation, keras.Layer):
            kwargs = {"training": training, **kwargs}  # as in `base(x, training=False)`
        sources = [values[id(tensor)] for tensor in node.inputs]
        nested = functional_of(node.operation)
        if nested is not None and _can_inline(args, sources, nested):
            outputs = _inline(graph, nested, sources, f"{name}/", kwargs.get("training"))
        else:
            outputs = [Value(tensor.shape, tensor.dtype) for tensor in node.outputs]
            graph.calls.append(Call(name, node.operation, args, kwargs, sources, outputs))
        graph.named.setdefault(name, outputs)
        values.update(zip(map(id, node.outputs), outputs, strict=True))
    return [values[id(tensor)] for tensor in model.outputs]


def _can_inline(args: tuple[Any, ...], sources: list[Value], nested: keras.Model) -> bool:
    """Return False if the nested model would first apply a mask, reorder its inputs or change their rank."""
    return (
        len(args) == 1
        and isinstance(args[0], dict) == isinstance(nested.input, dict)
        and [len(x.shape) for x in sources] == [len(x.shape) for x in nested.inputs]
    )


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
