"""Cuts a Keras model into the paper's PEF (its first layers) and DDF (the rest)."""

import difflib
import functools
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import keras
from keras import layers, ops, tree

from dbt_tf.modeling.graph import Call, Graph, Part, Value, flatten
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keras_internals import functional_of

# What belongs to the weight layer before it: normalisation, activation and a block's closing addition.
_FOLLOWERS = (
    layers.BatchNormalization,
    layers.GroupNormalization,
    layers.LayerNormalization,
    layers.RMSNormalization,
    layers.Activation,
    layers.ELU,
    layers.LeakyReLU,
    layers.PReLU,
    layers.ReLU,
    layers.Add,
)
_FOLLOWER_OPS = (ops.elu, ops.gelu, ops.leaky_relu, ops.relu, ops.relu6, ops.selu, ops.silu, ops.tanh)
_IN_PARTS = "Pass the early and the late layers as two models: DBTModel.from_parts(pef, ddf, input_shape)"


@dataclass(frozen=True)
class Parts:
    """Two views of one backbone. Keras ignores a dataclass, and so lists and saves each weight once.

    The PEF returns every tensor that crosses the cut, with the one that the detection head reads first.
    """

    pef: Part
    ddf: Part


def split_model(backbone: keras.Model, split: int | str) -> Parts:
    """Returns the PEF and the DDF, which share `backbone`'s weights.

    Args:
        backbone: A functional or Sequential model.
        split: A number of weight layers along the main path, or the name of the PEF's last layer.
    """
    graph = flatten(functional_graph(backbone))
    ends = cut_at(graph, split)
    early = graph.calls_behind(ends)
    taken = set(early)
    late = [call for call in graph.calls if call not in taken]
    if not any(map(_is_weight_layer, early)):
        raise _wrong_split(split, "has no weight layer before it, so the detector would train nothing", graph)
    if not late:
        raise _wrong_split(split, "leaves no layer after it", graph)

    needed = {value for call in late for value in call.inputs} | set(tree.flatten(graph.outputs))
    known = [*graph.inputs, *(value for call in early for value in call.outputs)]
    crossing = [ends[0], *(value for value in known if value in needed and value is not ends[0])]
    for value in crossing:
        if value.shape[:1] != (None,):
            raise InputError(
                f"split={split!r}: a tensor of shape {value.shape} crosses this cut, and noise rows can only "
                "be dropped from tensors with a free batch size. Cut elsewhere, or build the backbone's "
                "Input without batch_size"
            )
    return Parts(
        Part(Graph(graph.inputs, early, crossing), name="pef"),
        Part(Graph(crossing, late, graph.outputs), name="ddf"),
    )


def cut_at(graph: Graph, split: int | str) -> list[Value]:
    """The outputs of the PEF's last layer."""
    if isinstance(split, str):
        return _outputs_named(graph, split)
    cuts = _cuts_by_count(graph)
    if isinstance(split, int) and not isinstance(split, bool) and 1 <= split <= len(cuts):
        return cuts[split - 1].outputs
    raise _wrong_split(split, "is not a place where this backbone can be cut", graph)


def head_of(detector: keras.Model, pef: Part) -> Part:
    """The calls that `DBTModel.detector_model` adds to this PEF, or to a copy of it."""
    graph, count = flatten(functional_graph(detector)), len(pef.graph.calls)
    return Part(Graph(graph.calls[count - 1].outputs[:1], graph.calls[count:], graph.outputs), name="head")


def early_splits(graph: Graph, most: int) -> list[int] | list[str]:
    """Evenly spaced places in the first half of a network: its blocks' ends, if they are named so."""
    blocks = [name for path in graph.named if re.fullmatch(r"block\d+", name := path.rpartition("/")[2])]
    places: Any = blocks or range(1, len(_cuts_by_count(graph)) + 1)
    half = places[: max(1, len(places) // 2)]
    return list(half[:: -(-len(half) // most)])


def functional_graph(backbone: keras.Model) -> keras.Model:
    """The functional model behind `backbone`. One without is refused, with the way out."""
    if not isinstance(backbone, keras.Model):
        raise TypeError(f"`backbone` must be a keras.Model. Received: backbone={backbone!r}")
    if (functional := functional_of(backbone)) is not None:
        return functional
    if type(backbone) is keras.Sequential:
        raise InputError(f"backbone {backbone.name!r} has no input shape. Start it with keras.Input(shape)")
    raise InputError(
        f"backbone {backbone.name!r} is a subclassed model ({type(backbone).__name__}), which has no graph "
        f"to cut. {_IN_PARTS}"
    )


@functools.cache
def _follower_types() -> tuple[type, ...]:
    """With the same functions written as `keras.ops` or `+`, whose classes only a graph reveals."""
    x = keras.KerasTensor((None, 1), name="probe")
    graph = keras.Function(x, [x + x, *(function(x) for function in _FOLLOWER_OPS)], name="probe")
    return (*_FOLLOWERS, *map(type, graph.operations))


def _is_follower(call: Call) -> bool:
    return isinstance(call.operation, _follower_types())


def _is_weight_layer(call: Call) -> bool:
    """Convolution, dense, recurrent, embedding and attention layers: whatever has a weight matrix."""
    return not _is_follower(call) and any(w.ndim >= 2 for w in getattr(call.operation, "weights", ()))


def _main_path(graph: Graph) -> list[Call]:
    """The route from input to output through the most weight layers, so never a shortcut."""
    maker = {value: call for call in graph.calls for value in call.outputs}
    depth = dict.fromkeys(graph.inputs, 0)
    previous: dict[Call, Call | None] = {}
    for call in graph.calls:
        # A squeeze-and-excitation gate is deeper than what it scales, but has another shape.
        ranked = [((x.shape == call.outputs[0].shape, depth[x]), x) for x in call.inputs]
        _, source = max(ranked, key=lambda entry: entry[0])
        previous[call] = maker.get(source)
        depth.update(dict.fromkeys(call.outputs, depth[source] + _is_weight_layer(call)))
    path = []
    step = maker.get(max(tree.flatten(graph.outputs), key=depth.__getitem__))
    while step is not None:
        path.append(step)
        step = previous[step]
    return path[::-1]


def _cuts_by_count(graph: Graph) -> list[Call]:
    """The PEF's last call for split = 1, 2, and so on."""
    path = _main_path(graph)
    uses = Counter(value for call in graph.calls for value in set(call.inputs))
    starts = [position for position, call in enumerate(path) if _is_weight_layer(call)]
    cuts = []
    for start, stop in pairwise(starts):
        end = path[start]
        for before, call in pairwise(path[start:stop]):
            # A fork opens the next block, whose own first normalisation is not ours.
            if uses[before.outputs[0]] > 1:
                break
            if _is_follower(call):
                end = call
            elif not isinstance(call.operation, layers.Dropout):
                break
        cuts.append(end)
    return cuts


def _outputs_named(graph: Graph, name: str) -> list[Value]:
    matches = [name] if name in graph.named else [x for x in graph.named if x.endswith(f"/{name}")]
    if len(matches) > 1:
        raise InputError(f"split={name!r} is ambiguous. Use one of: {', '.join(matches)}")
    if not matches:
        close = difflib.get_close_matches(name, graph.named, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise _wrong_split(name, f"names no layer of this backbone{hint}", graph)
    return graph.named[matches[0]]


def _wrong_split(split: object, problem: str, graph: Graph) -> InputError:
    parts = [f"split={split!r} {problem}"]
    if closed := [call for call in graph.calls if _hides_weight_layers(call)]:
        name, kind = closed[0].name, type(closed[0].operation).__name__
        parts.append(f"The layer {name!r} ({kind}) has no graph, so it cannot be cut within. {_IN_PARTS}")
    valid = ", ".join(f"{count} ({call.name})" for count, call in enumerate(_cuts_by_count(graph), start=1))
    parts.append(
        f"Valid counts, and the layers they end at: {valid}"
        if valid
        else "It has fewer than two weight layers in a row"
    )
    return InputError(". ".join(parts))


def _hides_weight_layers(call: Call) -> bool:
    stock = type(call.operation).__module__.startswith("keras.src.layers")
    return not stock and sum(w.ndim >= 2 for w in getattr(call.operation, "weights", ())) > 1
