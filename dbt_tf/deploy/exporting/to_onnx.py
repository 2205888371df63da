"""Converts a `Serving` to ONNX, around the gaps of tf2onnx."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.gating.network import Tensors

_OPSET = 17
_MOST_BYTES = 2**31 - 1  # of any protocol buffer
_LEAST_QUANTISED = 1024  # a smaller kernel stays in float32, as in TFLite


def converted(serving: Serving) -> onnx.ModelProto:
    if (size := _float32_bytes(serving)) > _MOST_BYTES:  # a model for int8 is first made in float32, too
        raise ValueError(
            f"its weights take {size / 2**30:.2f} GiB in float32, and an ONNX file holds at most 2 GiB. "
            "A SavedModel holds larger weights: give an --out without an ending"
        )
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    if serving.network.exit_below is not None:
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
    # Left to freeze the function itself, tf2onnx turns the constants of a `Normalization` layer into inputs.
    with _nested_functions_inlined():
        traced = tf.function(lambda *x: function(*x), autograph=False).get_concrete_function(*inputs)
    outputs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in sorted(traced.structured_outputs.items())]
    frozen = convert_variables_to_constants_v2(traced)
    tensors = [tensor.name for tensor in (*frozen.inputs, *frozen.outputs)]
    model, _ = tf2onnx.convert.from_graph_def(
        _without_erfc(frozen.graph.as_graph_def()),
        input_names=tensors[: len(inputs)],
        output_names=tensors[len(inputs) :],
        tensors_to_rename=dict(zip(tensors, (x.name for x in (*inputs, *outputs)), strict=True)),
        opset=_OPSET,
    )
    if int8:
        _quantise_kernels(model.graph)
    return model, outputs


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


def _without_erfc(graph: tf.compat.v1.GraphDef) -> tf.compat.v1.GraphDef:
    """Replace Erfc, which TensorFlow's GELU uses and ONNX lacks, by 1 - Erf."""
    for node in [node for node in graph.node if node.op == "Erfc"]:
        erf = graph.node.add(name=f"{node.name}/erf", op="Erf", input=node.input, attr=node.attr)
        one = graph.node.add(name=f"{node.name}/one", op="Const", attr={"dtype": node.attr["T"]})
        one.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1, node.attr["T"].type))
        node.op, node.input[:] = "Sub", [one.name, erf.name]
    return graph
