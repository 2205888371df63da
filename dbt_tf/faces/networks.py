"""Trained face networks: SFace from the hub, or a user's `.onnx` or `.keras` file.

To train or ship one, it is rebuilt in Keras. To score one, `open_embedder` runs the file as it is.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.backbones import keras_file
from dbt_tf.backbones.hub.checkpoint import download
from dbt_tf.backbones.keras_file import scales_itself
from dbt_tf.data.formats.images import Images
from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.faces.alignment import SIDE
from dbt_tf.faces.finding import refuse_raw_photos
from dbt_tf.gating.feeds import ImageFeed
from dbt_tf.gating.runners import MOST_ROWS, ImageRunner
from dbt_tf.modeling.graph import flatten
from dbt_tf.recipes.recipe import SFACE, is_face_network, pixel_scaling
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.progress import say

SFACE_REPO = "opencv/face_recognition_sface"
SFACE_FILE = "face_recognition_sface_2021dec.onnx"
SFACE_REVISION = "3d7082438a6e4551e840c9b2bb60b71e8da4b524"
SFACE_SHA256 = "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79"

BYTES = "0..255"
_USUAL_RANGES = (BYTES, "-1..1", "0..1")
_MOST_FACES = 16
# The mean colour and the contrast of aligned crops, about as in LFW and in SFace's training.
_USUAL_COLOUR = (130, 108, 93)
_USUAL_DEVIATION = 55
# A range is taken if its mismatch is below the first, and every other's is so many times larger.
_MAX_MISMATCH = 0.6
_MIN_LEAD = 2


class FaceFeed(ImageFeed):
    """A face network meets only aligned crops."""

    def require_ready(self, rows: Images) -> None:
        refuse_raw_photos(rows)


def crop_sides_of(backbone: keras.Model) -> list[int]:
    """Return the sides of the squares that a face network takes for aligned crops, and not for photos."""
    return [SIDE, backbone.inputs[0].shape[1]]


def face_network(
    name: str, faces: NDArray[np.uint8], pixels: str = "auto", frozen: bool = False
) -> keras.Model:
    """Return a flat functional model from aligned RGB crops of 0 to 255 to their embeddings.

    It takes the network's own size, as `input_shape` shows. If that is free, it takes the size of `faces`.

    Args:
        name: "sface", an `.onnx` file, or a `.keras` file.
        faces: One or more aligned crops of any size, as (rows, height, width, 3).
        pixels: The range that the file takes, such as "-1..1". With "auto", `find_pixels` works it out.
        frozen: No layer trains, and an ONNX file is built in the quicker form that `from_onnx` describes.
    """
    if pixels == "auto":
        pixels = find_pixels(name, faces)
    network = _load(name, faces, frozen)
    if pixel_scaling(pixels) != pixel_scaling(BYTES):
        if scales_itself(network):
            raise InputError(f"pixels={pixels}: {name} scales its own input, and so takes {BYTES}")
        scaling = keras.layers.Rescaling(*pixel_scaling(pixels), name="to_own_range")
        network = _flat(name, network, network.inputs[0].shape[1:], scaling)
    network.trainable = frozen  # TensorFlow skips a setting that changes nothing, and so the layers below
    network.trainable = not frozen
    return network


def find_pixels(name: str, faces: NDArray[np.uint8]) -> str:
    """Return the range of pixels that a network takes, and say why. If that is unclear, ask for it.

    Its embeddings do not show the range: given 0 to 1 in place of -1 to 1, SFace matches mirrored faces and
    tells different ones apart as well as ever. The statistics that its first batch norm has stored show it.
    """
    if is_sface(name):
        return BYTES
    network = _load(name, faces, frozen=False)
    if scales_itself(network):
        say(f"{name}: takes pixels={BYTES}, as it scales them itself")
        return BYTES
    pixels = range_by_statistics(network, faces)
    if pixels is None:
        raise InputError(
            f"{name}: does not show what range of pixels it takes, and a wrong one gives wrong names. Add "
            f"--set pixels=-1..1 (as for InsightFace's files), or 0..1, {BYTES} or another range"
        )
    say(f"{name}: takes pixels={pixels}, to judge by its first batch norm. --set pixels= overrides that")
    return pixels


def is_sface(name: str) -> bool:
    """Return whether `name` is "sface", or a file with the same content."""
    return name.lower() == SFACE or _sha256(_file(name)) == SFACE_SHA256


def network_digest(name: str) -> str:
    """Return a fingerprint of the network's files. "sface" and a copy of it have the same."""
    if name.lower() == SFACE:
        return digest(SFACE_SHA256[:16])
    files = [_file(name)]
    if not _is_keras(name):
        from dbt_tf.backbones.onnx_file import files_of

        files = files_of(_file(name))
    return digest(*map(file_digest, files))


def _file(name: str) -> Path:
    if not is_face_network(name):
        raise InputError(f"backbone {name!r}: expected {SFACE}, an .onnx file or a .keras file")
    if name.lower() == SFACE:
        return _download_sface()
    if not Path(name).is_file():
        raise InputError(f"{name}: no such file")
    return Path(name)


def _download_sface() -> Path:
    try:
        path = download(SFACE_REPO, SFACE_FILE, SFACE_REVISION)
    except InputError as error:
        raise InputError(
            f"{error}. SFace is public: you can also download it elsewhere, and give --backbone FILE"
        ) from error
    if _sha256(path) != SFACE_SHA256:
        raise InputError(f"{path.resolve()}: has the wrong checksum for SFace. Delete it, and try again")
    return path


def _load(name: str, faces: NDArray[np.uint8], frozen: bool) -> keras.Model:
    """Return the file's network as a flat model of a fixed size, which takes the file's own pixels."""
    path = _file(name)
    if _is_keras(name):
        network = keras_file.load(name)
        _, height, width, channels = network.inputs[0].shape
        if channels != 3:
            raise InputError(f"{name}: takes {network.inputs[0].shape}. Expected (batch, height, width, 3)")
        network = _flat(name, network, (height or faces.shape[1], width or faces.shape[2], 3))
    else:
        from dbt_tf.backbones.from_onnx import from_onnx

        network = from_onnx(path, frozen)
    if len(network.outputs[0].shape) != 2:
        raise InputError(f"{name}: gives {network.outputs[0].shape}. Expected one embedding for each face")
    return network


def _flat(
    name: str, network: keras.Model, shape: tuple[int, ...], first: keras.Layer | None = None
) -> keras.Model:
    """Return the network's layers in one model without nested ones, after the layer `first`."""
    crops = keras.Input(shape, name="crops")
    try:
        outputs = flatten(network).run([crops if first is None else first(crops)])
        return keras.Model(crops, outputs, name="face_network")
    except ValueError as error:  # nested models may share the names of their layers
        raise InputError(f"{name}: {one_line(error)}") from error


def _is_keras(name: str) -> bool:
    return name.lower().endswith(".keras")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
    model = _keras(path) if _is_keras(path.name) else _onnx(path)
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


def range_by_statistics(network: keras.Model, faces: NDArray[np.uint8]) -> str | None:
    """Return the usual range in which `faces` clearly give the first batch norm what it saw in training."""
    graph = flatten(network)
    norms = (call for call in graph.calls if isinstance(call.operation, keras.layers.BatchNormalization))
    norm = next(norms, None)
    if norm is None or len(norm.inputs[0].shape) != 4:  # that of an embedding is too far from the pixels
        return None
    _, height, width, _ = network.inputs[0].shape
    resized = [
        cv2.resize(face, (width, height), interpolation=cv2.INTER_AREA) for face in faces[:_MOST_FACES]
    ]
    before_norm, exposed = graph.until(norm.inputs[0]), _usually_exposed(np.stack(resized))
    mismatches = {}
    for name in _USUAL_RANGES:
        scale, offset = pixel_scaling(name)
        mismatches[name] = _mismatch(
            np.asarray(before_norm([exposed * scale + offset]), float), norm.operation
        )
    best, second, *_ = sorted(mismatches, key=mismatches.__getitem__)
    is_clear = mismatches[best] < min(_MAX_MISMATCH, mismatches[second] / _MIN_LEAD)
    return best if is_clear else None


def _usually_exposed(faces: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Give each face the usual colour and contrast. Otherwise a pale one would pass for another range."""
    centred = faces - faces.mean(axis=(1, 2), keepdims=True)
    deviations = np.maximum(centred.std(axis=(1, 2, 3), keepdims=True), 1)
    return (centred / deviations * _USUAL_DEVIATION + _USUAL_COLOUR).astype(np.float32)


def _mismatch(maps: NDArray[np.floating], norm: keras.layers.BatchNormalization) -> float:
    """Return how far the maps' means and deviations are from the stored ones, in the mean over channels."""
    variance = np.asarray(norm.moving_variance) + norm.epsilon
    shifts = (maps.mean(axis=(0, 1, 2)) - np.asarray(norm.moving_mean)) / np.sqrt(variance)
    stretches = np.log((maps.var(axis=(0, 1, 2)) + norm.epsilon) / variance) / 2
    return float(np.mean(shifts**2 + stretches**2))
