"""Layers that exist only during training: the detection head (ABC) and the class matrix of margin losses."""

from typing import Any

import keras
from keras import layers, ops

from dbt_tf.utils.keras_internals import Tensor

__all__ = ["CosineClassifier"]

# By the rank of the tensor at the cut.
_CONVOLUTIONS = {3: layers.Conv1D, 4: layers.Conv2D, 5: layers.Conv3D}
_POOLINGS = {
    3: layers.GlobalAveragePooling1D,
    4: layers.GlobalAveragePooling2D,
    5: layers.GlobalAveragePooling3D,
}


def default_head(shape: tuple[int | None, ...], *, width: int, outputs: int, batch_norm: bool) -> keras.Model:
    """Build the detection head: a strided convolution, global pooling and a dense layer.

    `shape` is that of the tensor at the cut, with the batch axis. Vectors get two dense layers instead.
    """
    rank = len(shape)
    if rank != 2 and rank not in _CONVOLUTIONS:
        raise ValueError(f"The default head cannot read a tensor of shape {shape}. Pass your own as `head`.")
    options = {"use_bias": not batch_norm, "kernel_initializer": "he_normal", "name": "hidden"}
    stack = [keras.Input(shape[1:], name="features")]
    if rank == 2:
        stack.append(layers.Dense(width, **options))
    else:
        stack.append(_CONVOLUTIONS[rank](width, 3, strides=2, padding="same", **options))
    if batch_norm:
        stack.append(layers.BatchNormalization(momentum=0.9, name="hidden_bn"))
    stack.append(layers.ReLU(name="hidden_relu"))
    if rank > 2:
        stack.append(_POOLINGS[rank](name="pool"))
    stack.append(layers.Dense(outputs, dtype="float32", name="output"))
    return keras.Sequential(stack, name="detection_head")


@keras.saving.register_keras_serializable("dbt_tf")
class CosineClassifier(keras.Layer):
    """Computes the cosine between each embedding and each class's weight vector, for a margin loss.

    It computes in float32 under any mixed-precision policy: a scale of 64 magnifies rounding errors.

    Args:
        classes: The number of classes.

    Example:
        model = DBTModel(face_backbone, classifier=CosineClassifier(10_572))
        model.compile(optimizer="sgd", loss=CombinedMargin())
    """

    def __init__(self, classes: int, **kwargs: Any) -> None:
        kwargs.setdefault("dtype", "float32")
        super().__init__(**kwargs)
        if classes < 2:
            raise ValueError(f"`classes` must be at least 2. Received: classes={classes}")
        self.classes = classes

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.kernel = self.add_weight(
            shape=(self.classes, input_shape[-1]),
            initializer=keras.initializers.RandomNormal(stddev=0.01),
            name="kernel",
        )

    def directions(self) -> Tensor:
        """Return each class's weight vector, scaled to unit length."""
        return _l2_normalize(self.kernel)

    def call(self, embeddings: Tensor) -> Tensor:
        return cosines(embeddings, self.kernel)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.classes)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": self.classes}


def cosines(embeddings: Tensor, class_vectors: Tensor) -> Tensor:
    """Return the cosine of each embedding with each class's vector, in shape (..., classes)."""
    # With "..." for the leading axes, TensorFlow's gradient would hold a class matrix for each row.
    axes = "ijklmn"[: len(embeddings.shape) - 1]
    return ops.einsum(f"{axes}d,cd->{axes}c", _l2_normalize(embeddings), _l2_normalize(class_vectors))


def _l2_normalize(vectors: Tensor) -> Tensor:
    # The floor keeps the gradient finite for a vector of zeros.
    return vectors * ops.rsqrt(ops.maximum(ops.sum(ops.square(vectors), axis=-1, keepdims=True), 1e-12))
