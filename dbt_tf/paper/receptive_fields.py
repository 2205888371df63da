"""The parts of faces that most activate a layer (Fig. 3)."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.images import Images, resize
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.modeling.split import split_model
from dbt_tf.utils.errors import InputError

_TILE = 160
_ENERGY_KEPT = 0.8  # along each axis
_OUTLINE = (255, 210, 0)


class Field(NamedTuple):
    """`box` is (left, top, right, bottom) in the model's input, without its right and bottom edges."""

    image: int
    channel: int
    box: tuple[int, int, int, int]


def strongest_fields(model: keras.Model, layer: int | str, images: Images, count: int) -> list[Field]:
    """The `count` most activated neurons, each of another channel and on another image.

    A deep neuron could draw on the whole face, but uses little of it. So a field is the effective one: the
    box that holds most of the squared gradient of the activation with respect to the pixels.
    """
    try:
        early = split_model(model, layer).pef
    except InputError as error:
        raise InputError(str(error).replace("split=", "--layer ", 1)) from error
    size = model.input_shape[1]
    if len(early([tf.zeros((1, size, size, 3))])[0].shape) != 4:
        raise InputError(f"--layer {layer}: gives no feature map, so its neurons have no place in the image")

    def peaks(pixels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(early([pixels])[0], axis=[1, 2])

    remaining, fields = ImageRunner(peaks, size)(images), []
    for _ in range(min(count, *remaining.shape)):
        image, channel = map(int, np.unravel_index(remaining.argmax(), remaining.shape))
        remaining[image] = remaining[:, channel] = -np.inf
        pixels = tf.constant(images.load([image], size), tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            activation = peaks(pixels)[0, channel]
        energy = np.square(tape.gradient(activation, pixels)[0]).sum(axis=2)
        (left, right), (top, bottom) = _span(energy.sum(axis=0)), _span(energy.sum(axis=1))
        fields.append(Field(image, channel, (left, top, right, bottom)))
    return fields


def tiles(fields: list[Field], images: Images, size: int) -> np.ndarray:
    """Each face, dimmed outside its field."""
    drawn = []
    for field in fields:
        face = resize(images.decode(field.image), _TILE, _TILE)
        left, top, right, bottom = (edge * _TILE // size for edge in field.box)
        tile = face // 5 * 2
        tile[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = _OUTLINE
        tile[top:bottom, left:right] = face[top:bottom, left:right]
        drawn.append(tile)
    return np.stack(drawn)


def _span(energy: np.ndarray) -> tuple[int, int]:
    tail, running = (1 - _ENERGY_KEPT) / 2, np.cumsum(energy)
    first, last = np.searchsorted(running, running[-1] * np.array([tail, 1 - tail]))
    return int(first), int(last) + 1
