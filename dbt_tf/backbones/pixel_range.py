"""Works out the range of pixels that a trained network takes.

A face network's embeddings do not show that: given 0 to 1 in place of -1 to 1, SFace matches mirrored faces
and tells different ones apart as well as ever. The statistics that its first batch norm has stored show it.
"""

import cv2
import keras
import numpy as np
from numpy.typing import NDArray

from dbt_tf.modeling.graph import flatten
from dbt_tf.recipes.recipe import pixel_scaling

BYTES = "0..255"
_USUAL_RANGES = (BYTES, "-1..1", "0..1")
_MOST_FACES = 16
# The mean colour and the contrast of aligned crops, about as in LFW and in SFace's training.
_USUAL_COLOUR = (130, 108, 93)
_USUAL_DEVIATION = 55
_SIDE_IF_FREE = 64
# A range is taken if its mismatch is below the first, and every other's is so many times larger.
_MAX_MISMATCH = 0.6
_MIN_LEAD = 2


def scales_itself(network: keras.Model) -> bool:
    """Return whether the network takes pixels of 0 to 255, by what its first kernel gets for black and white.

    Such a network shrinks that range, or centres it, as Keras's `preprocess_input` for ResNet50 does.
    """
    graph = flatten(network)
    first = next((call for call in graph.calls if call.kernels), graph.calls[-1])
    shape = [length or _SIDE_IF_FREE for length in network.inputs[0].shape[1:]]
    pixels = np.stack([np.zeros(shape), np.full(shape, 255)]).astype(network.inputs[0].dtype)
    black, white = np.asarray(graph.until(first.inputs[0])([pixels], training=False), float)
    span, middle = np.abs(white - black).max(), abs(np.mean(white + black)) / 2
    return bool(span < 255 / 4 or (span < 256 and middle < span / 4))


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
