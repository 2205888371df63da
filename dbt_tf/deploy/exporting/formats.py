"""Writes a `Serving` as SavedModel, TFLite or ONNX, and checks the result in that format's own runtime."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.inputs import open_arrays
from dbt_tf.deploy.card import KEY
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.gating.feeds import raw_rows
from dbt_tf.runs.measurements import Named
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import SAVED_MODEL_SIGNATURE, SIGNATURE
from dbt_tf.utils.progress import stderr_held_back

Runtime = Callable[[np.ndarray], dict[str, np.ndarray]]

_EXPORTED = b"Exported " + SIGNATURE

_TOLERANCE = 0.02
_REAL_TRIALS = 3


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


class Unexportable(InputError):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(f"--format {kind}: cannot hold this network. Try another format ({cause})")
        self.cause = cause


def write_checked(serving: Serving, kind: str, path: Path, sample: Named) -> list[str]:
    """Write the file, try it on a made-up input and some of the `sample`, and return its outputs' names."""
    runtime, network = write(serving, kind, path), serving.network
    for row in (*network.feed.made_up(), *islice(raw_rows(sample), _REAL_TRIALS)):
        batch = np.repeat(row[None], 2, axis=0)  # see `utils.lone_rows`
        with _converting(kind):
            found = runtime(batch)
        _compare(found, network.answers(open_arrays(batch, network.feed.intake)), kind)
    return sorted(found)


def write(serving: Serving, kind: str, path: Path) -> Runtime:
    """Write the file, and open it in its format's own runtime."""
    with _converting(kind):
        FORMATS[kind].write(serving, path)
        return FORMATS[kind].open(path, serving.signature.name)


@contextmanager
def _converting(kind: str) -> Iterator[None]:
    try:
        with stderr_held_back(shown_on_error=False):  # the converters log past any log level
            yield
    except OSError:
        raise
    except Exception as error:  # a converter raises anything for a layer that it lacks
        raise Unexportable(kind, one_line(error)) from error


def _compare(found: Named, expected: Named, kind: str) -> None:
    if "stopped_at" in expected and bool(found["stopped_at"][0]) != bool(expected["stopped_at"][0]):
        expected = {"head_score": expected["head_score"]}  # the input lies on the threshold, if that agrees
    for name, values in expected.items():
        if values.dtype.kind == "f" and not np.allclose(found[name], values, _TOLERANCE, _TOLERANCE):
            gap = np.abs(found[name] - values).max()
            raise Unexportable(kind, f"its {name} is off by {gap:.3g}, so nothing was written")
