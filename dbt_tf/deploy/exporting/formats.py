"""Writes a `Serving` as SavedModel, TFLite or ONNX, and runs the result in that format's own runtime."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.deploy.card import KEY
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.utils.files import SAVED_MODEL_SIGNATURE, SIGNATURE

Runtime = Callable[[np.ndarray], dict[str, np.ndarray]]

_EXPORTED = b"Exported " + SIGNATURE


class Format(NamedTuple):
    write: Callable[[Serving, Path], None]
    open: Callable[[Path, str], Runtime]  # from the file and its input's name


def _write_saved_model(serving: Serving, path: Path) -> None:
    archive = keras.export.ExportArchive()
    for layer in serving.layers:
        archive.track(layer)
    serve = tf.function(lambda raw: serving(raw), [serving.signature], autograph=False)
    archive.add_endpoint("serve", serve, [serving.signature])
    archive.write_out(str(path), verbose=False)
    (path / SAVED_MODEL_SIGNATURE).parent.mkdir(exist_ok=True)
    (path / SAVED_MODEL_SIGNATURE).write_bytes(_EXPORTED + b"\n")


def _open_saved_model(path: Path, name: str) -> Runtime:
    model = tf.saved_model.load(str(path))
    return lambda x: {key: y.numpy() for key, y in model.signatures["serving_default"](**{name: x}).items()}


def _write_tflite(serving: Serving, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_saved_model(serving, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if serving.int8 else []
        path.write_bytes(converter.convert() + _EXPORTED)  # a reader ignores what follows the model


def _open_tflite(path: Path, name: str) -> Runtime:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_path=str(path)).get_signature_runner()
    return lambda batch: runner(**{name: batch})


def _write_onnx(serving: Serving, path: Path) -> None:
    from dbt_tf.deploy.exporting import to_onnx

    model = to_onnx.converted(serving)
    model.doc_string = _EXPORTED.decode()
    if serving.card:
        model.metadata_props.add(key=KEY, value=serving.card.as_json())
    path.write_bytes(model.SerializeToString())


def _open_onnx(path: Path, name: str) -> Runtime:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(None, {name: batch}), strict=True))


FORMATS = {
    "savedmodel": Format(_write_saved_model, _open_saved_model),
    "tflite": Format(_write_tflite, _open_tflite),
    "onnx": Format(_write_onnx, _open_onnx),
}
