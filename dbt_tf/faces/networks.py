"""Trained face networks: SFace from the hub, or a user's `.onnx` or `.keras` file.

To train or export one, it is rebuilt in Keras. To score one, `open_embedder` runs the file as it is.
"""

from pathlib import Path

import cv2
import keras
import numpy as np
from numpy.typing import NDArray

from dbt_tf.backbones import keras_file
from dbt_tf.backbones.keras_file import scales_itself
from dbt_tf.data.examples import places_in_class
from dbt_tf.data.formats.images import Images
from dbt_tf.faces.alignment import SIDE
from dbt_tf.faces.public import SFACE_MODEL
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.faces.sface import SFACE_DIGEST, is_sface
from dbt_tf.gating.feeds import ImageFeed
from dbt_tf.modeling.graph import flatten
from dbt_tf.recipes.recipe import SFACE, is_face_network, pixel_scaling
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.progress import say

BYTES = "0..255"
_USUAL_RANGES = (BYTES, "-1..1", "0..1")
_MOST_FACES = 16
# The mean colour and the contrast of aligned crops, about as in LFW and in SFace's training.
_USUAL_COLOUR = (130, 108, 93)
_USUAL_DEVIATION = 55
# A range is taken if its mismatch is below the first, and every other's is so many times larger.
_MAX_MISMATCH = 0.6
_MIN_LEAD = 2

_MOST_EMBEDDINGS, _MOST_OF_A_PERSON = 4000, 8


class FaceFeed(ImageFeed):
    """A face network meets only aligned crops."""

    def require_ready(self, rows: Images) -> None:
        refuse_raw_photos(rows)

    def sample_order(self, labels: np.ndarray) -> np.ndarray:
        return few_of_each(labels)[:_MOST_EMBEDDINGS]  # as faces are scored in pairs


def few_of_each(labels: np.ndarray, each: int = _MOST_OF_A_PERSON) -> np.ndarray:
    """Return up to `each` random rows of every person, in the order of the people."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    return order[places_in_class(labels[order]) < each]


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


def network_digest(name: str) -> str:
    """Return a fingerprint of the network's files. "sface" and a copy of it have the same."""
    if name.lower() == SFACE:
        return SFACE_DIGEST
    files = [_file(name)]
    if not _is_keras(name):
        from dbt_tf.backbones.onnx_file import files_of

        files = files_of(_file(name))
    return digest(*map(file_digest, files))


def _file(name: str) -> Path:
    if not is_face_network(name):
        raise InputError(f"backbone {name!r}: expected {SFACE}, an .onnx file or a .keras file")
    if name.lower() == SFACE:
        return SFACE_MODEL.downloaded()
    if not Path(name).is_file():
        raise InputError(f"{name}: no such file")
    return Path(name)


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
