"""Reads an ONNX file into plain nodes and arrays."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.external_data_helper import load_external_data_for_model
from onnx.reference import ReferenceEvaluator

from dbt_tf.utils.errors import InputError, one_line

_MAX_BYTES = 2 << 30
_MAX_SIDE = 1024


@dataclass
class OnnxNode:
    """One use of an operator. `inputs` and `output` are the names of tensors."""

    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    proto: onnx.NodeProto

    def evaluate(self, inputs: list[NDArray], opset: int) -> NDArray:
        """Compute the output with NumPy."""
        output = onnx.helper.make_empty_tensor_value_info(self.output)
        graph = onnx.helper.make_graph([self.proto], "node", [], [output])  # a bare node ignores the opset
        evaluator = ReferenceEvaluator(graph, opsets={"": opset})
        (result,) = evaluator.run(None, dict(zip(self.inputs, inputs, strict=True)))
        return np.asarray(result)


@dataclass
class OnnxGraph:
    """A network with one input and one output. `shape` is the input's height, width and channels."""

    input: str
    shape: tuple[int, int, int]
    output: str
    nodes: list[OnnxNode]
    constants: dict[str, NDArray]
    opset: int


def read_graph(path: Path) -> OnnxGraph:
    """Return the graph of a network that takes channels-first images of a fixed size."""
    model = _parse(path)
    _external_files(path, model)
    try:
        load_external_data_for_model(model, str(path.parent))
        constants = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
        nodes = [_node(proto) for proto in model.graph.node]
        opset = max(x.version for x in model.opset_import if x.domain in ("", "ai.onnx"))
        if not all(np.isfinite(array).all() for array in constants.values()):
            raise ValueError("some weights are not finite")
    except (onnx.checker.ValidationError, ValueError, TypeError, LookupError, OSError) as error:
        raise InputError(f"{path}: is damaged ({one_line(error)})") from error

    inputs = [x for x in model.graph.input if x.name not in constants]  # old files list their weights too
    outputs = model.graph.output
    if len(inputs) != 1 or len(outputs) != 1:
        raise InputError(
            f"{path}: has {len(inputs)} input(s) and {len(outputs)} output(s). Expected one of each"
        )
    lengths = [length.dim_value for length in inputs[0].type.tensor_type.shape.dim]
    if len(lengths) != 4 or lengths[1] != 3 or not all(0 < side <= _MAX_SIDE for side in lengths[2:]):
        shown = ", ".join(str(length or "any") for length in lengths)
        raise InputError(
            f"{path}: takes ({shown}). Expected (batch, 3, height, width), of fixed sides up to {_MAX_SIDE}"
        )
    return OnnxGraph(inputs[0].name, (lengths[2], lengths[3], 3), outputs[0].name, nodes, constants, opset)


def files_of(path: Path) -> list[Path]:
    """Return the ONNX file, and any files beside it that hold its weights."""
    return [path, *_external_files(path, _parse(path))]


def _parse(path: Path) -> onnx.ModelProto:
    _require_files(path, [path])
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors, and those of reading
        raise InputError(f"{path}: is damaged, or is not an ONNX file ({one_line(error)})") from error
    if not model.graph.node:
        raise InputError(f"{path}: is damaged, or is not an ONNX file (it has no operators)")
    if 4 * sum(math.prod(x.dims) for x in model.graph.initializer) > _MAX_BYTES:
        raise InputError(f"{path}: has over {_MAX_BYTES >> 30} GiB of weights, which is too large")
    return model


def _external_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    tensors = [*model.graph.initializer, *(x.t for node in model.graph.node for x in node.attribute)]
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    files = [path.parent / name for name in sorted(names)]
    for file in files:
        if not file.resolve().is_relative_to(path.parent.resolve()):
            raise InputError(f"{path}: keeps weights in {file}, which leads out of its own folder")
    _require_files(path, files)
    return files


def _require_files(path: Path, files: list[Path]) -> None:
    for file in files:
        if not file.is_file():
            raise InputError(
                f"{path}: no such file" if file == path else f"{path}: its weights, {file}, are missing"
            )
    if sum(file.stat().st_size for file in files) > _MAX_BYTES:
        raise InputError(f"{path}: takes over {_MAX_BYTES >> 30} GiB, which is too large")


def _node(proto: onnx.NodeProto) -> OnnxNode:
    operator = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
    attributes = {x.name: onnx.helper.get_attribute_value(x) for x in proto.attribute}
    return OnnxNode(operator, [name for name in proto.input if name], proto.output[0], attributes, proto)
