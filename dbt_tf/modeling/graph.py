"""A Keras model as a flat list of calls, any part of which can be run.

`keras.Model(inner_tensors, outputs)` cannot start inside a nested model, and that is where a pretrained
base has its first layers.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import tree

from dbt_tf.modeling.shortcuts import shortcut
from dbt_tf.utils.keras_internals import functional_of, nodes


@dataclass(frozen=True, eq=False)
class Value:
    """One tensor of the graph. A nested model that is called twice has other values each time."""

    shape: tuple[int | None, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer or a `keras.ops` function, with `Value`s in place of its tensors."""

    name: str
    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Value]
    outputs: list[Value]


@dataclass
class Graph:
    """Calls in an order in which they can run.

    `named` has the outputs of every layer and nested model, under names such as `base/conv1`.
    """

    inputs: list[Value]
    calls: list[Call] = field(default_factory=list)
    outputs: Any = None
    named: dict[str, list[Value]] = field(default_factory=dict)

    def run(self, inputs: list[Any], training: bool | None = None) -> Any:
        """Computes the outputs from real or symbolic tensors. Keras's call context tells layers the mode."""
        tensors = dict(zip(self.inputs, inputs, strict=True))

        def fill(structure: Any) -> Any:
            return tree.map_structure(lambda x: tensors[x] if isinstance(x, Value) else x, structure)

        for call in self.calls:
            args, kwargs = fill((call.args, call.kwargs))
            plain = len(args) == len(call.inputs) == 1 and kwargs.get("training", training)
            cheaper = shortcut(call.operation, args[0]) if plain else None
            outputs = cheaper(call.operation, args[0]) if cheaper else call.operation(*args, **kwargs)
            tensors.update(zip(call.outputs, tree.flatten(outputs), strict=True))
        return fill(self.outputs)

    def last_dense(self) -> Call | None:
        """The call that gives the logits, unless the model ends otherwise."""
        after = keras.layers.Activation | keras.layers.Softmax
        last = next((call for call in self.calls[::-1] if not isinstance(call.operation, after)), None)
        return last if last is not None and isinstance(last.operation, keras.layers.Dense) else None

    def until(self, outputs: Any) -> Part:
        """A layer from the inputs to a structure of this graph's values."""
        return Part(Graph(self.inputs, self.calls_behind(tree.flatten(outputs)), outputs), "part")

    def calls_behind(self, values: Iterable[Value]) -> list[Call]:
        """The calls that `values` depend on."""
        wanted, found = set(values), []
        for call in reversed(self.calls):
            if not wanted.isdisjoint(call.outputs):
                wanted.update(call.inputs)
                found.append(call)
        return found[::-1]


class Part(keras.Layer):
    """Some of a model's calls as one layer, on that model's own weights. Takes a list of tensors."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.supports_masking = True
        self.graph = graph
        self.members = [call.operation for call in graph.calls if isinstance(call.operation, keras.Layer)]
        self.built = True

    def call(self, inputs: list[Any], training: bool | None = None) -> Any:
        return self.graph.run(inputs, training)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """The layers within have set their own."""


def flatten(functional: keras.Model) -> Graph:
    """Lists a functional model's calls, with those of nested models in line."""
    graph = Graph([Value(x.shape, x.dtype) for x in functional.inputs])
    outputs = _inline(graph, functional, graph.inputs, prefix="", training=None)
    graph.outputs = outputs[0] if len(outputs) == 1 else tree.pack_sequence_as(functional.output, outputs)
    return graph


def _inline(graph: Graph, model: Any, inputs: list[Value], prefix: str, training: bool | None) -> list[Value]:
    values = {id(tensor): value for tensor, value in zip(model.inputs, inputs, strict=True)}
    for node in nodes(model):
        name = prefix + node.operation.name
        args, kwargs = tree.map_structure(lambda x: values.get(id(x), x), (node.args, node.kwargs))
        if training is not None and isinstance(node.operation, keras.Layer):
            kwargs = {"training": training, **kwargs}  # as in `base(x, training=False)`
        sources = [values[id(tensor)] for tensor in node.inputs]
        nested = functional_of(node.operation)
        if nested is not None and _passes_straight_in(args, sources, nested):
            outputs = _inline(graph, nested, sources, f"{name}/", kwargs.get("training"))
        else:
            outputs = [Value(tensor.shape, tensor.dtype) for tensor in node.outputs]
            graph.calls.append(Call(name, node.operation, args, kwargs, sources, outputs))
        graph.named.setdefault(name, outputs)
        values.update(zip(map(id, node.outputs), outputs, strict=True))
    return [values[id(tensor)] for tensor in model.outputs]


def _passes_straight_in(args: tuple[Any, ...], sources: list[Value], nested: keras.Model) -> bool:
    """False if the nested model would first have to apply a mask, reorder its inputs or change their rank."""
    return (
        len(args) == 1
        and isinstance(args[0], dict) == isinstance(nested.input, dict)
        and [len(x.shape) for x in sources] == [len(x.shape) for x in nested.inputs]
    )
