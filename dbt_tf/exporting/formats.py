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


class Format(NamedTuple):
    write: Callable[[Serving, Path], None]
    run: Callable[[Path, str, np.ndarray], dict[str, Any]]  # from the file, the input's name and a batch


def _write_saved_model(serving: Serving, path: Path) -> None:
    archive = keras.export.ExportArchive()
    for model in serving.models:
        archive.track(model)
    archive.add_endpoint("serve", _function(serving), [serving.signature])
    archive.write_out(str(path), verbose=False)


def _run_saved_model(path: Path, name: str, batch: np.ndarray) -> dict[str, Any]:
    model = tf.saved_model.load(str(path))
    return {key: value.numpy() for key, value in model.signatures["serving_default"](**{name: batch}).items()}


def _write_tflite(serving: Serving, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_saved_model(serving, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"])
        path.write_bytes(converter.convert())


def _run_tflite(path: Path, name: str, batch: np.ndarray) -> dict[str, Any]:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_path=str(path)).get_signature_runner()(**{name: batch})


def _write_onnx(serving: Serving, path: Path) -> None:
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    # Left to freeze the function itself, tf2onnx turns the constants of a `Normalization` layer into inputs.
    with _nested_functions_inlined():
        traced = _function(serving).get_concrete_function()
    frozen = convert_variables_to_constants_v2(traced)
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
    path.write_bytes(model.SerializeToString())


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
    """TensorFlow's GELU uses Erfc, which ONNX lacks. It is 1 - Erf."""
    for node in [node for node in graph.node if node.op == "Erfc"]:
        erf = graph.node.add(name=f"{node.name}/erf", op="Erf", input=node.input, attr=node.attr)
        one = graph.node.add(name=f"{node.name}/one", op="Const", attr={"dtype": node.attr["T"]})
        one.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(1, node.attr["T"].type))
        node.op, node.input[:] = "Sub", [one.name, erf.name]
    return graph


def _run_onnx(path: Path, name: str, batch: np.ndarray) -> dict[str, Any]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, {name: batch}), strict=True)
    )


def _function(serving: Serving) -> Any:
    return tf.function(lambda raw: serving(raw), [serving.signature], autograph=False)


FORMATS = {
    "savedmodel": Format(_write_saved_model, _run_saved_model),
    "tflite": Format(_write_tflite, _run_tflite),
    "onnx": Format(_write_onnx, _run_onnx),
}
