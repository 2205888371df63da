"""Converts a `Serving` to ONNX, around the gaps of tf2onnx."""

import copy
import gc
import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.python.framework import convert_to_constants

from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.gating.network import Tensors

_OPSET = 17
_MOST_BYTES = 2**31 - 1  # of any protocol buffer
_LEAST_QUANTISED = 1024  # a smaller kernel stays in float32, as in TFLite
_LEAST_BYTES_APART = 2**16  # a smaller constant costs little, and TensorFlow can fold it


def converted(serving: Serving) -> onnx.ModelProto:
    if (size := _float32_bytes(serving)) > _MOST_BYTES:  # a model for int8 is first made in float32, too
        raise ValueError(
            f"its weights take {size / 2**30:.2f} GiB in float32, and an ONNX file holds at most 2 GiB. "
            "A SavedModel holds larger weights: give an --out without an ending"
        )
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    if serving.network.exits_early:
        return _forked(serving)
    model, _ = _straight(serving, [serving.signature], serving.int8)
    return model


def _float32_bytes(serving: Serving) -> int:
    """Return the size of the layers' weights, the class weights and the gate's arrays."""
    network = serving.network
    weights = {id(weight): weight for layer in serving.layers for weight in layer.weights}
    of_gate = network.fitted.get(network.gate or "", {})
    return 4 * sum(math.prod(x.shape) for x in (*weights.values(), *network.class_weights, *of_gate.values()))


def _forked(serving: Serving) -> onnx.ModelProto:
    """Convert the stem and each branch apart, and join them: tf2onnx loses shapes inside a branch."""

    def early(raw: tf.Tensor) -> Tensors:
        return {f"early_{number:03}": x for number, x in enumerate(serving.early(raw))}

    model, (condition, *state) = _straight(early, [serving.signature], serving.int8)
    branches = {}
    for name, branch in (("then_branch", serving.some_pass), ("else_branch", serving.none_pass)):
        part, _ = _straight(branch, state, serving.int8)
        outputs = part.graph.output
        branches[name] = _as_branch(part.graph, f"{name}/")
        model.opset_import.extend([x for x in part.opset_import if x not in model.opset_import])
    model.graph.node.append(
        onnx.helper.make_node("If", [condition.name], [x.name for x in outputs], **branches)
    )
    del model.graph.output[:]
    model.graph.output.extend(outputs)
    return model


def _as_branch(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Return a graph as a branch, which has no inputs, but reads the tensors around it."""
    branch = onnx.compose.add_prefix_graph(graph, prefix)
    for outer, inner in zip(graph.input, branch.input, strict=True):
        branch.node.insert(0, onnx.helper.make_node("Identity", [outer.name], [inner.name]))
    del branch.input[:]
    return branch


def _straight(
    function: Callable[..., Tensors], inputs: list[tf.TensorSpec], int8: bool
) -> tuple[onnx.ModelProto, list[tf.TensorSpec]]:
    """Convert a function that has no branch. Also return its outputs, in the order of their names."""
    with _nested_functions_inlined():
        traced = tf.function(lambda *x: function(*x), autograph=False).get_concrete_function(*inputs)
    outputs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in sorted(traced.structured_outputs.items())]
    input_names = [tensor.name for tensor in traced.inputs[: len(inputs)]]  # the variables follow them
    output_names = [tensor.name for tensor in traced.outputs]
    graph, weights = _frozen(traced)
    graph = _simplified(_without_erfc(graph), weights, input_names, output_names)
    new_names = dict(zip(input_names + output_names, (x.name for x in (*inputs, *outputs)), strict=True))
    model = _translated(graph, weights, input_names, output_names, new_names)
    gc.collect()  # tf2onnx's graph holds the weights, in cycles of references
    _leaks_as_sums(model.graph)
    if int8:
        _quantise_kernels(model.graph)
    return model, outputs


def _frozen(traced: tf.types.experimental.ConcreteFunction) -> tuple[GraphDef, dict[str, bytes]]:
    """Return the graph with its variables as constants, and apart from it the large ones' bytes, by name.

    TensorFlow and tf2onnx copy a graph dozens of times, so those constants are left empty.
    """
    # Left to freeze the function itself, tf2onnx turns the constants of a `Normalization` layer into inputs.
    # This is the first half of `convert_variables_to_constants_v2`. The second half makes many more copies.
    variables = convert_to_constants._FunctionConverterDataInEager(  # noqa: SLF001
        traced, lower_control_flow=True, aggressive_inlining=False
    )
    graph, _ = convert_to_constants._replace_variables_by_constants(variables)  # noqa: SLF001
    weights = {}
    for node in graph.node:
        if node.op == "Const" and len(node.attr["value"].tensor.tensor_content) >= _LEAST_BYTES_APART:
            weights[node.name] = node.attr["value"].tensor.tensor_content
            node.attr["value"].tensor.ClearField("tensor_content")
    return GraphDef.FromString(graph.SerializeToString()), weights  # only a new message frees their memory


def _simplified(graph: GraphDef, empty: Collection[str], inputs: list[str], outputs: list[str]) -> GraphDef:
    """Fold constants, but not the `empty` ones, which would count as zeros: they pose as inputs."""
    constants = {}
    for node in graph.node:
        if node.name in empty:
            constants[node.name] = copy.deepcopy(node)
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
            del node.attr["value"]
    with tf.Graph().as_default():  # it does not run in eager mode
        graph = tf2onnx.tf_loader.tf_optimize(inputs, outputs, graph)
    for node in graph.node:
        if node.name in constants:
            node.CopyFrom(constants[node.name])
    return graph


def _translated(
    graph: GraphDef, weights: dict[str, bytes], inputs: list[str], outputs: list[str], names: dict[str, str]
) -> onnx.ModelProto:
    """Take the last steps of `tf2onnx.convert.from_graph_def`, which itself takes no weights apart."""
    with _constants_not_rewritten(), tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
        translate = partial(
            tf2onnx.tfonnx.process_tf_graph,
            imported,
            const_node_values=weights,
            input_names=inputs,
            output_names=outputs,
            tensors_to_rename=names,
            opset=_OPSET,
            continue_on_error=True,
        )
        translated = translate()
        try:
            optimised = tf2onnx.optimizer.optimize_graph(translated, catch_errors=False)
        except Exception:  # a pass that fails can be skipped, but that takes a copy of the model before each
            optimised = tf2onnx.optimizer.optimize_graph(translate(), catch_errors=True)
        return optimised.make_model("converted from dbt-tf")


@contextmanager
def _constants_not_rewritten() -> Iterator[None]:
    """After each pass, tf2onnx writes every node into its message again, and a message frees nothing.

    So each pass would add a copy of the weights, though a constant's message is never read.
    """
    rewrite = tf2onnx.graph.Node.update_proto

    def rewrite_unless_constant(node: tf2onnx.graph.Node, *arguments: object) -> None:
        if not node.is_const():
            rewrite(node, *arguments)

    with mock.patch.object(tf2onnx.graph.Node, "update_proto", rewrite_unless_constant):
        yield


def _leaks_as_sums(graph: onnx.GraphProto) -> None:
    """Write each max(x, ax) as ax + relu((1 - a)x), which makes a face network a fifth quicker.

    onnxruntime keeps those operators in the layout of its convolutions, and would leave it for a `Max`.
    """
    constants, makers = {x.name: x for x in graph.initializer}, {x.output[0]: x for x in graph.node}
    for number, node in reversed(list(enumerate(graph.node))):
        product = makers.get(node.input[-1]) if node.op_type == "Max" else None
        if product is None or product.op_type != "Mul" or product.input[0] != node.input[0]:
            continue
        if slopes := constants.get(product.input[1]):
            rest, scaled, kept = (f"{node.output[0]}/{name}" for name in ("rest", "scaled", "kept"))
            graph.initializer.append(
                onnx.numpy_helper.from_array(1 - onnx.numpy_helper.to_array(slopes), rest)
            )
            graph.node.insert(number, onnx.helper.make_node("Relu", [scaled], [kept]))
            graph.node.insert(number, onnx.helper.make_node("Mul", [node.input[0], rest], [scaled]))
            node.op_type, node.input[0] = "Add", kept


def _quantise_kernels(graph: onnx.GraphProto) -> None:
    """Store each kernel as int8, with a scale for each output channel. Loading turns it back into float32.

    onnxruntime's own quantiser also rounds the activations, with one scale for the whole batch, so that an
    input's answer depends on the other inputs.
    """
    used_by = {x.input[1]: x.op_type for x in graph.node if x.op_type in ("Conv", "Gemm", "MatMul")}
    for tensor in [x for x in graph.initializer if x.name in used_by]:
        name, kernel = tensor.name, onnx.numpy_helper.to_array(tensor)
        if kernel.dtype != np.float32 or kernel.size < _LEAST_QUANTISED:
            continue
        input_axes = range(1, kernel.ndim) if used_by[name] == "Conv" else range(kernel.ndim - 1)
        scale = np.abs(kernel).max(tuple(input_axes), keepdims=True) / 127
        rounded = np.round(kernel / np.where(scale > 0, scale, 1)).astype(np.int8)
        tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, f"{name}/int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}/scale"))
        # onnxruntime computes these two once. It would run a DequantizeLinear in every call.
        cast = onnx.helper.make_node("Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)
        graph.node.insert(1, onnx.helper.make_node("Mul", [f"{name}/float", f"{name}/scale"], [name]))


@contextmanager
def _nested_functions_inlined() -> Iterator[None]:
    """Keras wraps a grouped convolution in a function for XLA, which freezing leaves as a call."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _without_erfc(graph: GraphDef) -> GraphDef:
    """Replace Erfc, which TensorFlow's GELU uses and ONNX lacks, by 1 - Erf."""
    for node in [node for node in graph.node if node.op == "Erfc"]:
        erf = graph.node.add(name=f"{node.name}/erf", op="Erf", input=node.input, attr=node.attr)
        one = graph.node.add(name=f"{node.name}/one", op="Const", attr={"dtype": node.attr["T"]})
        one.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1, node.attr["T"].type))
        node.op, node.input[:] = "Sub", [one.name, erf.name]
    return graph
