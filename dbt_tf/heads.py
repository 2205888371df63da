"""Layers that exist only during training: the detection head (ABC) and the class matrix of margin losses."""

from typing import Any

import keras
from keras import layers, ops

__all__ = ["CosineClassifier"]

_BY_RANK = {
    3: (layers.Conv1D, layers.GlobalAveragePooling1D),
    4: (layers.Conv2D, layers.GlobalAveragePooling2D),
    5: (layers.Conv3D, layers.GlobalAveragePooling3D),
}


def default_head(shape: tuple[int | None, ...], *, width: int, outputs: int, batch_norm: bool) -> keras.Model:
    """A strided convolution, global pooling and a dense layer; for vectors, two dense layers.

    Args:
        shape: The shape of the tensor at the cut, with the batch axis.
    """
    if len(shape) not in (2, *_BY_RANK):
        raise ValueError(f"The default head cannot read a tensor of shape {shape}. Pass your own as `head`.")
    options = {"use_bias": not batch_norm, "kernel_initializer": "he_normal", "name": "hidden"}
    stack = [keras.Input(shape[1:], name="features")]
    if len(shape) == 2:
        stack.append(layers.Dense(width, **options))
    else:
        stack.append(_BY_RANK[len(shape)][0](width, 3, strides=2, padding="same", **options))
    if batch_norm:
        stack.append(layers.BatchNormalization(momentum=0.9, name="hidden_bn"))
    stack.append(layers.ReLU(name="hidden_relu"))
    if len(shape) > 2:
        stack.append(_BY_RANK[len(shape)][1](name="pool"))
    stack.append(layers.Dense(outputs, dtype="float32", name="output"))
    return keras.Sequential(stack, name="detection_head")


@keras.saving.register_keras_serializable("dbt_tf")
class CosineClassifier(keras.Layer):
    """Gives the cosine between each embedding and each class's weight vector, for a margin loss.

    It computes in float32 under any mixed-precision policy: a scale of 64 magnifies rounding errors.

    Args:
        classes: The number of classes.

    Example:
        model = DBTModel(face_backbone, classifier=CosineClassifier(10_572))
        model.compile(optimizer="sgd", loss=CombinedMargin())
    """

    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if classes < 2:
            raise ValueError(f"`classes` must be at least 2. Received: classes={classes}")
        self.classes = classes

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.kernel = self.add_weight(
            shape=(self.classes, input_shape[-1]),
            initializer=keras.initializers.RandomNormal(stddev=0.01),
            name="kernel",
        )

    def directions(self) -> Any:
        """One unit vector per class."""
        return _unit(self.kernel)

    def call(self, embeddings: Any) -> Any:
        return cosines(embeddings, self.kernel)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.classes)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": self.classes}


def cosines(embeddings: Any, class_vectors: Any) -> Any:
    # With "..." for the rows, TensorFlow's gradient would hold a class matrix for each row.
    rows = "ijklmn"[: len(embeddings.shape) - 1]
    return ops.einsum(f"{rows}d,cd->{rows}c", _unit(embeddings), _unit(class_vectors))


def _unit(vectors: Any) -> Any:
    # The floor keeps the gradient finite for a vector of zeros.
    return vectors * ops.rsqrt(ops.maximum(ops.sum(ops.square(vectors), axis=-1, keepdims=True), 1e-12))
