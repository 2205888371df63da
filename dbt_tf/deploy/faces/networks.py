"""The mtcnn package's three networks as traced functions of uint8 photos, arranged for speed."""

from collections.abc import Callable
from importlib.resources import files

import keras
import numpy as np
import tensorflow as tf
from mtcnn.stages import StageONet, StagePNet, StageRNet
from numpy.typing import NDArray

from dbt_tf.utils.lone_rows import never_alone

ProposalStage = Callable[[NDArray[np.uint8]], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
RefinementStage = Callable[[tf.Tensor, NDArray[np.int32], NDArray[np.float32]], tf.Tensor]

_STAGES = {"pnet": StagePNet, "rnet": StageRNet, "onet": StageONet}
_PHOTOS = tf.TensorSpec([None, None, None, 3], tf.uint8)
_GREY, _RANGE = 127.5, 128  # the package's networks take (pixels - _GREY) / _RANGE


def proposal_stage(threshold: float) -> ProposalStage:
    """Return P-Net as a function that finds the photos' windows that beat `threshold` and their neighbours.

    The function returns their (photo, row, column), their box offsets and their scores.
    """
    network = load("pnet")

    @tf.function(input_signature=[_PHOTOS], autograph=False)
    def propose(photos: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        outputs = network(tf.cast(photos, tf.float32))
        scores = outputs[..., -1:]
        peaks = (scores > threshold) & (scores == tf.nn.max_pool2d(scores, 3, 1, "SAME"))
        windows = tf.where(peaks[..., 0])
        found = tf.gather_nd(outputs, windows)
        return windows, found[:, :-1], found[:, -1]

    return propose


def refinement_stage(name: str, side: int) -> RefinementStage:
    """Return R-Net or O-Net as a function of photos, the index of each box's photo, and the boxes."""
    network = load(name)
    signature = [_PHOTOS, tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 4])]

    @tf.function(input_signature=signature, autograph=False)
    def refine(photos: tf.Tensor, photo_indices: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        # TensorFlow wants (top, left, bottom, right), as fractions of the photo's sides.
        sides = tf.cast(tf.tile(tf.shape(photos)[1:3], [2]), "float32")
        fractions = tf.gather(boxes, [1, 0, 3, 2], axis=1) / sides
        crops = tf.image.crop_and_resize(
            photos, fractions, photo_indices, (side, side), extrapolation_value=_GREY
        )
        return network(crops)

    return refine


def load(name: str) -> Callable[[tf.Tensor], tf.Tensor]:
    """Return a network from pixels of 0 to 255 to box offsets, any landmarks and the score, on one axis."""
    # By its bare name, the package would look for the pickle in the current folder first.
    layers = _STAGES[name](weights=str(files("mtcnn.assets.weights") / f"{name}.lz4")).model.layers
    head_count = 3 if name == "onet" else 2
    first, *trunk = layers[:-head_count]
    head_kernel, head_bias = _merged_heads(layers[-head_count:])
    # The first convolution takes over the scaling of the pixels.
    kernel, bias = first.get_weights()
    first.set_weights([kernel / _RANGE, bias - kernel.sum(axis=(0, 1, 2)) * _GREY / _RANGE])
    slopes = {x: x.get_weights()[0].reshape(-1) for x in trunk if isinstance(x, keras.layers.PReLU)}

    def network(pixels: tf.Tensor) -> tf.Tensor:
        x = first(pixels)
        steep_slopes = None
        for layer in trunk:
            # Keras's PReLU takes five passes, and this takes two. The few slopes above 1 take two more,
            # which keep the order of values and so can wait until after the pooling.
            if steep_slopes is not None and not isinstance(layer, keras.layers.MaxPooling2D):
                x = tf.minimum(x, x * steep_slopes)
                steep_slopes = None
            if layer in slopes:
                # A product with a long row is quicker than with one of a few channels.
                x = tf.maximum(x, x * tf.broadcast_to(np.minimum(slopes[layer], 1), tf.shape(x)[-2:]))
                steep_slopes = np.maximum(slopes[layer], 1) if slopes[layer].max() > 1 else None
            else:
                x = layer(x)
        x = tf.nn.conv2d(x, head_kernel, 1, "VALID") if name == "pnet" else x @ head_kernel
        x = tf.nn.bias_add(x, head_bias)
        return tf.concat([x[..., :-1], tf.sigmoid(x[..., -1:])], axis=-1)

    return never_alone(network)


def _merged_heads(heads: list[keras.Layer]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return one kernel and one bias for all the output layers.

    The last layer's softmax over two classes becomes one logit for a sigmoid: the difference of the two.
    """
    kernels, biases = zip(*(head.get_weights() for head in heads), strict=True)
    kernel = np.concatenate([*kernels[:-1], np.diff(kernels[-1])], axis=-1)
    bias = np.concatenate([*biases[:-1], np.diff(biases[-1])], axis=-1)
    return kernel, bias
