"""MTCNN (Zhang et al. 2016) for a batch of photos, on the weights of the mtcnn package.

Unlike the package, it suppresses overlapping boxes hard before the costly networks see them. Boxes travel in
a table with a row for each: the index of its photo, its left, top, right and bottom, and its score.
"""

from collections.abc import Callable
from importlib.resources import files

import cv2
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

Boxes = NDArray[np.floating]
PHOTO, BOX, SCORE = 0, slice(1, 5), 5  # its columns

_LANDMARK_COLUMNS = 10
_SMALLEST_FACE = 20
_WINDOW, _STRIDE = 12, 2  # of P-Net
_PYRAMID_STEP = 0.709
_PROPOSAL_THRESHOLD = 0.6
_CROPS_AT_ONCE = 256
_MAX_OVERLAP = 0.5  # the package allows 0.7, and so refines half as many boxes again
_MAX_FINAL_OVERLAP = 0.7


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


class Cascade:
    """MTCNN's three networks in turn. A box is kept if R-Net and O-Net both score it above `threshold`."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._pnet = proposal_stage(_PROPOSAL_THRESHOLD)
        self._rnet = refinement_stage("rnet", side=24)
        self._onet = refinement_stage("onet", side=48)

    def __call__(self, photos: NDArray[np.uint8]) -> Boxes:
        """Return the table of faces in RGB photos of one size. Five landmarks' x, then y, end each row."""
        pixels = tf.constant(photos)
        table = _suppress_overlaps(self._propose(photos), _MAX_OVERLAP)
        table = _suppress_overlaps(self._refine(self._rnet, pixels, table), _MAX_OVERLAP)
        table = self._refine(self._onet, pixels, table)
        return _suppress_overlaps(table, _MAX_FINAL_OVERLAP, of_smaller=True)

    def _propose(self, photos: NDArray[np.uint8]) -> Boxes:
        """Return the boxes that P-Net finds at all levels of an image pyramid."""
        height, width = photos.shape[1:3]
        tables = [np.empty((0, SCORE + 1))]
        scale = _WINDOW / _SMALLEST_FACE
        while min(height, width) * scale >= _WINDOW:
            size = int(width * scale), int(height * scale)
            photos = np.stack([cv2.resize(photo, size) for photo in photos])  # from the level before
            windows, offsets, scores = (x.numpy() for x in self._pnet(photos))
            corners = windows[:, [2, 1, 2, 1]] * _STRIDE + [1, 1, _WINDOW, _WINDOW]
            boxes = (corners + offsets * (_WINDOW - 1)) / scale
            tables.append(np.column_stack([windows[:, 0], boxes, scores]))
            scale *= _PYRAMID_STEP
        return np.concatenate(tables)

    def _refine(self, network: RefinementStage, pixels: tf.Tensor, table: Boxes) -> Boxes:
        """Return the boxes that pass `network`, as it corrects them, with any landmarks that it gives."""
        if not len(table):  # oneDNN gives an empty batch the wrong shape
            return np.empty((0, SCORE + 1 + _LANDMARK_COLUMNS))
        top_left, bottom_right = np.hsplit(table[:, BOX], 2)
        centres = (top_left + bottom_right) / 2
        sides = (bottom_right - top_left).max(axis=1, keepdims=True)
        squares = np.hstack([centres - sides / 2, centres + sides / 2])
        photo_indices = table[:, PHOTO].astype(np.int32)
        boxes = squares.astype(np.float32)
        pieces = (slice(start, start + _CROPS_AT_ONCE) for start in range(0, len(table), _CROPS_AT_ONCE))
        outputs = np.vstack([network(pixels, photo_indices[piece], boxes[piece]) for piece in pieces])
        offsets, landmarks, scores = outputs[:, :4], outputs[:, 4:-1], outputs[:, -1]
        landmarks = landmarks * (sides + 1) + squares[:, :2].repeat(landmarks.shape[1] // 2, axis=1) - 1
        refined = np.column_stack([photo_indices, squares + offsets * (sides + 1), scores, landmarks])
        return refined[scores > self._threshold]


def _suppress_overlaps(table: Boxes, max_overlap: float, of_smaller: bool = False) -> Boxes:
    """Drop each box that overlaps a better one in its photo, even if that is dropped too (Fast NMS).

    The overlap is the intersection over the union, or with `of_smaller`, over the smaller box's area.
    """
    table = table[np.lexsort((-table[:, SCORE], table[:, PHOTO]))]
    photo_starts = np.flatnonzero(np.diff(table[:, PHOTO])) + 1
    kept = []
    for rows in np.split(table, photo_starts):
        left, top, right, bottom = rows[:, BOX].T.astype(np.float32)
        widths = np.minimum.outer(right, right) - np.maximum.outer(left, left)
        heights = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
        intersections = np.maximum(widths, 0) * np.maximum(heights, 0)
        areas = (right - left) * (bottom - top)
        whole = np.minimum.outer(areas, areas) if of_smaller else np.add.outer(areas, areas) - intersections
        overlaps_better = np.triu(intersections > max_overlap * whole, k=1).any(axis=0)
        kept.append(rows[~overlaps_better])
    return np.concatenate(kept)
