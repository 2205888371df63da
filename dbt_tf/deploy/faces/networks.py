"""The mtcnn package's three networks as traced functions of uint8 photos, arranged for speed."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from mtcnn.stages import StageONet, StagePNet, StageRNet

from dbt_tf.utils.lone_rows import never_alone

_STAGES = {"pnet": StagePNet, "rnet": StageRNet, "onet": StageONet}
_PHOTOS = tf.TensorSpec([None, None, None, 3], tf.uint8)
_GREY, _RANGE = 127.5, 128


def scanner(threshold: float) -> Callable[..., Any]:
    """Gives the (photo, row, column), box offsets and score of each window that beats its neighbours."""
    network = load("pnet")

    @tf.function(input_signature=[_PHOTOS], autograph=False)
    def scan(photos: Any) -> tuple[Any, Any, Any]:
        outputs = network(tf.cast(photos, tf.float32))
        scores = outputs[..., -1:]
        peaks = (scores > threshold) & (scores == tf.nn.max_pool2d(scores, 3, 1, "SAME"))
        places = tf.where(peaks[..., 0])
        found = tf.gather_nd(outputs, places)
        return places, found[:, :-1], found[:, -1]

    return scan


def judge(name: str, side: int) -> Callable[..., Any]:
    """Gives the network's outputs for boxes in the numbered photos."""
    network = load(name)
    signature = [_PHOTOS, tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 4])]

    @tf.function(input_signature=signature, autograph=False)
    def judged(photos: Any, numbers: Any, boxes: Any) -> Any:
        shares = tf.gather(boxes, [1, 0, 3, 2], axis=1) / tf.cast(
            tf.tile(tf.shape(photos)[1:3], [2]), "float32"
        )
        return network(
            tf.image.crop_and_resize(photos, shares, numbers, (side, side), extrapolation_value=_GREY)
        )

    return judged


def load(name: str) -> Callable[[Any], Any]:
    """From pixels of 0 to 255 to box offsets, any landmarks, and last the score, along one axis."""
    # By its bare name, the package would look for the pickle in the current folder first.
    layers = _STAGES[name](weights=str(files("mtcnn.assets.weights") / f"{name}.lz4")).model.layers
    first, *trunk = layers[: -3 if name == "onet" else -2]
    kernel, bias = first.get_weights()
    first.set_weights([kernel / _RANGE, bias - kernel.sum(axis=(0, 1, 2)) * _GREY / _RANGE])
    slopes = {x: x.get_weights()[0].reshape(-1) for x in trunk if isinstance(x, keras.layers.PReLU)}
    # The heads as one product, with the softmax over two classes as a sigmoid of their difference.
    heads = zip(*(head.get_weights() for head in layers[1 + len(trunk) :]), strict=True)
    head_kernel, head_bias = (
        np.concatenate([*others, np.diff(classes)], axis=-1) for *others, classes in heads
    )

    def network(pixels: Any) -> Any:
        x, steep = first(pixels), None
        for layer in trunk:
            # Keras's PReLU takes five passes, and this takes two. The few slopes above 1 take two more,
            # which keep the order of values and so can wait until after the pooling.
            if steep is not None and not isinstance(layer, keras.layers.MaxPooling2D):
                x, steep = tf.minimum(x, x * steep), None
            if layer in slopes:
                # A product with a long row is quicker than with one of a few channels.
                x = tf.maximum(x, x * tf.broadcast_to(np.minimum(slopes[layer], 1), tf.shape(x)[-2:]))
                steep = np.maximum(slopes[layer], 1) if slopes[layer].max() > 1 else None
            else:
                x = layer(x)
        x = tf.nn.conv2d(x, head_kernel, 1, "VALID") if name == "pnet" else x @ head_kernel
        x = tf.nn.bias_add(x, head_bias)
        return tf.concat([x[..., :-1], tf.sigmoid(x[..., -1:])], axis=-1)

    return never_alone(network)
