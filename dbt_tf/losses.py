"""ArcFace and CosFace for L_MC, Eq. 3 for L_ABC, and the loss of outlier exposure."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dbt_tf.utils.keras_internals import Tensor, logits_of

__all__ = ["CombinedMargin", "Hyperspherical"]

# The slope of arccos is infinite at +-1.
_LARGEST_COSINE = 1 - 1e-7


@keras.saving.register_keras_serializable("dbt_tf")
class CombinedMargin(keras.losses.Loss):
    """Cross-entropy over scaled cosines, with cos(m1 * theta + m2) - m3 for the true class.

    It takes integer labels and the output of a `CosineClassifier`. The defaults are the paper's, ArcFace.

    Args:
        scale: s, the radius of the hypersphere.
        m1: Multiplies the angle.
        m2: Is added to the angle, in radians (ArcFace).
        m3: Is subtracted from the cosine (CosFace, also called LMCL).
        monotonic: Once m1 * theta + m2 reaches pi, go on falling as cos(theta) does. The bare formula rises
            again there and rewards a network that points every embedding away from every class.

    Example:
        cosface = CombinedMargin(m2=0, m3=0.35)
    """

    def __init__(
        self,
        scale: float = 64.0,
        m1: float = 1.0,
        m2: float = 0.5,
        m3: float = 0.0,
        *,
        monotonic: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (scale > 0 and m1 > 0 and 0 <= m2 < math.pi and m3 >= 0):
            raise ValueError(
                "Expected scale > 0, m1 > 0, 0 <= m2 < pi and m3 >= 0. "
                f"Received: scale={scale}, m1={m1}, m2={m2}, m3={m3}"
            )
        self.scale = scale
        self.m1 = m1
        self.m2 = m2
        self.m3 = m3
        self.monotonic = monotonic

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        labels = ops.cast(y_true, "int32")
        if len(labels.shape) == len(y_pred.shape):
            labels = ops.squeeze(labels, axis=-1)
        is_true_class = ops.equal(ops.expand_dims(labels, -1), ops.arange(y_pred.shape[-1], dtype="int32"))
        target = ops.sum(ops.where(is_true_class, y_pred, 0.0), axis=-1, keepdims=True)
        logits = self.scale * ops.where(is_true_class, self._widen_angle(target) - self.m3, y_pred)
        return ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)

    def _widen_angle(self, cosine: Tensor) -> Tensor:
        """Return cos(m1 * theta + m2), given cos(theta)."""
        if self.m1 == 1 and self.m2 == 0:
            return cosine
        # Below this cosine, the widened angle would pass pi.
        turning_point = math.cos(min((math.pi - self.m2) / self.m1, math.pi)) if self.monotonic else -1.0
        theta = ops.arccos(ops.clip(cosine, max(turning_point, -_LARGEST_COSINE), _LARGEST_COSINE))
        return ops.cos(self.m1 * theta + self.m2) - ops.relu(turning_point - cosine)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("scale", "m1", "m2", "m3", "monotonic")}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("dbt_tf")
class Hyperspherical(CombinedMargin):
    """Eq. 3, the paper's L_ABC for faces: a margin loss over two prototypes, pushed to opposite poles.

    Args:
        scale, m1, m2, m3, monotonic: As for `CombinedMargin`.
        as_printed: Use the paper's printed second term, (-1 - |p_f . p_nf|)^2, which is smallest for
            orthogonal prototypes. The default, (1 + p_f . p_nf)^2, makes them opposite, as its text asks.

    Example:
        model = DBTModel(backbone, detection_loss=Hyperspherical())
    """

    def __init__(self, *args: float, as_printed: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.as_printed = as_printed

    def prototype_term(self, prototypes: Tensor) -> Tensor:
        """Return the second term of Eq. 3, given the two prototypes as unit vectors."""
        cosine = ops.sum(prototypes[0] * prototypes[1])
        return ops.square(1 + (ops.abs(cosine) if self.as_printed else cosine))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "as_printed": self.as_printed}


def uniform_crossentropy(outputs: Tensor, class_loss: keras.Loss | Callable[..., Tensor] | str) -> Tensor:
    """Return each row's cross-entropy with the uniform distribution over the classes.

    `class_loss` is the loss given to `compile`. It tells whether `outputs` are cosines, logits or
    probabilities.
    """
    if outputs.shape[-1] < 2:
        raise ValueError("`exposure_weight` needs an output for each class, but the model has only one.")
    logits = ops.cast(_as_logits(outputs, class_loss), "float32")
    return ops.logsumexp(logits, axis=-1) - ops.mean(logits, axis=-1)


def _as_logits(outputs: Tensor, class_loss: keras.Loss | Callable[..., Tensor] | str) -> Tensor:
    if isinstance(class_loss, CombinedMargin):
        return class_loss.scale * outputs
    config = class_loss.get_config() if isinstance(class_loss, keras.Loss) else {}
    if config.get("from_logits"):
        return outputs
    if "from_logits" not in config and not isinstance(class_loss, str):
        raise ValueError(
            "`exposure_weight` needs one of Keras's cross-entropies or CombinedMargin as the loss, to know "
            f"whether the outputs are logits. Received: loss={class_loss!r}"
        )
    # The outputs are probabilities.
    logits = logits_of(outputs)
    if logits is not None:
        return logits
    return ops.log(ops.maximum(ops.cast(outputs, "float32"), keras.config.epsilon()))
