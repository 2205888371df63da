"""Writes a `Serving` as SavedModel, TFLite or ONNX, and runs the result in that format's own runtime."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.exporting.serving import Serving

_OPSET = 17

Runtime = Callable[[np.ndarray], dict[str, Any]]


class Format(NamedTuple):
    write: Callable[[Serving, Path], None]
    open: Callable[[Path, str], Runtime]  # from the file and its input's name


def _write_saved_model(serving: Serving, path: Path) -> None:
    archive = keras.export.ExportArchive()
    for layer in serving.layers:
        archive.track(layer)
    archive.add_endpoint("serve", _function(serving), [serving.signature])
    archive.write_out(str(path), verbose=False)


def _open_saved_model(path: Path, name: str) -> Runtime:
    model = tf.saved_model.load(str(path))
    return lambda x: {key: y.numpy() for key, y in model.signatures["serving_default"](**{name: x}).items()}


def _write_tflite(serving: Serving, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_saved_model(serving, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * serving.int8
        path.write_bytes(converter.convert())


def _open_tflite(path: Path, name: str) -> Runtime:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_path=str(path)).get_signature_runner()
    return lambda batch: runner(**{name: batch})


def _write_onnx(serving: Serving, path: Path) -> None:
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    # Left to freeze the function itself, tf2onnx turns the constants of a `Normalization` layer into inputs.
    with _nested_functions_inlined():
        traced = _function(serving).get_concrete_function()
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    tensors = [tensor.name for tensor in (*frozen.inputs, *frozen.outputs)]
    model, _ = tf2onnx.convert.from_graph_def(
        _without_erfc(frozen.graph.as_graph_def()),
        input_names=tensors[:1],
        output_names=tensors[1:],
        tensors_to_rename=dict(
            zip(tensors, [serving.signature.name, *sorted(traced.structured_outputs)], strict=True)
        ),
        opset=_OPSET,
    )
    model.doc_string = "Exported by dbt-tf"
    if serving.int8:
        _quantise_onnx(model, path)
    else:
        path.write_bytes(model.SerializeToString())


def _quantise_onnx(model: Any, path: Path) -> None:
    """Weights get 7 bits' range, as sums of 8 overflow on processors without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    logging.getLogger().setLevel(logging.ERROR)
    options = {"EnableSubgraph": True}
    quantize_dynamic(
        model, path, ["Conv", "MatMul"], per_channel=True, reduce_range=True, extra_options=options
    )


@contextmanager
def _nested_functions_inlined() -> Iterator[None]:
    """Keras wraps a grouped convolution in a function for XLA, which freezing leaves as a call."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def _without_erfc(graph: Any) -> Any:
    """TensorFlow's GELU uses Erfc, which ONNX lacks. It is -(Erf - 1), and Neg names its output alike."""
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        ends = ("", "") if nodes is graph.node else (":output:0", ":y:0")  # a function names the output too
        for node in [node for node in nodes if node.op == "Erfc"]:
            erf = nodes.add(name=f"{node.name}/erf", op="Erf", input=node.input, attr=node.attr)
            one = nodes.add(name=f"{node.name}/one", op="Const", attr={"dtype": node.attr["T"]})
            one.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1, node.attr["T"].type))
            less = nodes.add(name=f"{node.name}/less", op="Sub", attr=node.attr)
            less.input[:] = [erf.name + ends[1], one.name + ends[0]]
            node.op, node.input[:] = "Neg", [less.name + ends[1].replace("y", "z")]
    return graph


def _open_onnx(path: Path, name: str) -> Runtime:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(None, {name: batch}), strict=True))


def _function(serving: Serving) -> Any:
    return tf.function(lambda raw: serving(raw), [serving.signature], autograph=False)


FORMATS = {
    "savedmodel": Format(_write_saved_model, _open_saved_model),
    "tflite": Format(_write_tflite, _open_tflite),
    "onnx": Format(_write_onnx, _open_onnx),
}
