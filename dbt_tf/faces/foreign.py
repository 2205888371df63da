"""Runs someone else's face network as it is, for `evaluate`. An ONNX file may hold any operator."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from dbt_tf.backbones import keras_file
from dbt_tf.backbones.keras_file import scales_itself
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.faces.alignment import SIDE
from dbt_tf.faces.networks import BYTES
from dbt_tf.gating.runners import MOST_ROWS, ImageRunner
from dbt_tf.recipes.recipe import pixel_scaling
from dbt_tf.utils.errors import InputError, one_line


class _Loaded(NamedTuple):
    """A model as a function. `shape` is its input's, with None for what is free."""

    run: Callable[[tf.Tensor], tf.Tensor]
    shape: tuple[int | None, ...]
    takes_bytes: bool


def open_embedder(path: Path, pixels: str | None, bgr: bool) -> ImageRunner:
    """Return a runner that embeds faces with the model in a file.

    Args:
        pixels: The range that it takes. That may be None for a model that is seen to scale its input.
        bgr: Whether the model takes blue first.
    """
    model = _keras(path) if path.suffix.lower() == ".keras" else _onnx(path)
    if pixels is None and not model.takes_bytes:
        raise InputError(
            f"{path}: does not show what range of pixels it takes. Say so with --pixels: signed for -1 to 1, "
            "as in most of InsightFace's models, unit for 0 to 1, or bytes for 0 to 255"
        )
    channels_first = len(model.shape) == 4 and model.shape[3] != 3 and model.shape[1] == 3
    rows, *sides = (model.shape[:1] + model.shape[2:]) if channels_first else model.shape[:3]
    if (
        len(model.shape) != 4
        or not (channels_first or model.shape[3] == 3)
        or sides[0] != sides[1]
        or rows not in (None, 1)
    ):
        raise InputError(
            f"{path}: takes {model.shape}, but must take square RGB images, one or any number at a time"
        )
    scale, offset = pixel_scaling(pixels or BYTES)

    def embed(crops: tf.Tensor) -> tf.Tensor:
        crops = (crops[..., ::-1] if bgr else crops) * scale + offset
        outputs = model.run(tf.transpose(crops, [0, 3, 1, 2]) if channels_first else crops)
        return tf.cast(tf.reshape(outputs, [tf.shape(crops)[0], -1]), tf.float32)

    return ImageRunner(embed, sides[0] or SIDE, rows or MOST_ROWS)


def _keras(path: Path) -> _Loaded:
    model = keras_file.load(str(path))
    return _Loaded(model, tuple(model.inputs[0].shape), scales_itself(model))


def _onnx(path: Path) -> _Loaded:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    try:
        session = onnxruntime.InferenceSession(path, providers=onnxruntime.get_available_providers())
    except Exception as error:  # its errors share no other class
        raise InputError(f"{path}: not a model that ONNX Runtime can load ({one_line(error)})") from error
    inputs, outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
    types = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16, "tensor(float)": np.float32}
    if len(inputs) != 1 or inputs[0].type not in types:
        raise InputError(f"{path}: must have one input, of bytes or floats")
    if len(outputs) > 1 and "embedding" not in outputs:
        raise InputError(
            f"{path}: has the outputs {', '.join(outputs)}. Expected one, or one named embedding"
        )
    wanted, dtype = outputs if len(outputs) == 1 else ["embedding"], types[inputs[0].type]

    def run(pixels: np.ndarray) -> np.ndarray:
        try:
            return session.run(wanted, {inputs[0].name: pixels.astype(dtype)})[0].astype(np.float32)
        except Exception as error:
            raise InputError(f"{path}: fails on a batch of {pixels.shape} ({one_line(error)})") from error

    shape = tuple(length if isinstance(length, int) and length > 0 else None for length in inputs[0].shape)
    return _Loaded(lambda pixels: call_reader(run, [pixels], tf.float32), shape, dtype is np.uint8)
