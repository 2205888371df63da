"""The auxiliary binary classifier (ABC): a head on the PEF, and its loss L_ABC."""

import keras
from keras import ops

from dbt_tf.heads import CosineClassifier, default_head
from dbt_tf.losses import Hyperspherical
from dbt_tf.modeling.graph import Part, flatten
from dbt_tf.utils.keras_internals import Tensor, batch_norms, functional_of, standardize_inputs

_SHAPING = ("Flatten", "Identity", "Reshape", "Squeeze", "Cast")


class Detector(keras.Layer):
    """Maps the PEF's output to one logit, or for Eq. 3 to cosines with the noise and in-domain prototypes."""

    def __init__(self, pef: Part, head: keras.Layer | None, width: int, loss: keras.Loss) -> None:
        super().__init__(name="detector", autocast=False)
        on_sphere = isinstance(loss, Hyperspherical)
        cut = pef.graph.outputs[0]
        if head is None:
            outputs = width if on_sphere else 1
            head = default_head(cut.shape, width=width, outputs=outputs, batch_norm=bool(batch_norms(pef)))
        self.supports_masking = True
        self.head = head
        self.loss = loss
        self.prototypes = CosineClassifier(2, name="prototypes") if on_sphere else None

        shape = head(keras.KerasTensor(cut.shape, cut.dtype)).shape
        if len(shape) != 2 or (shape[1] > 1) != on_sphere:
            expected = "a vector" if on_sphere else "one logit"
            raise ValueError(
                f"`head` must give {expected} per row for this loss. Its output shape is {shape}."
            )
        if self.prototypes is not None:
            self.prototypes.build(shape)
        self._gives_chances = not on_sphere and _ends_in_sigmoid(head)
        self.built = True

    def call(self, features: list[Tensor], training: bool | None = None) -> Tensor:
        inputs = ops.copy(features[0])  # sheds a sequence mask, which a convolution would warn about
        functional = functional_of(self.head) if training else None
        if functional is not None:  # as a `Graph`, the head trains with the fused batch norm
            outputs = flatten(functional).run(standardize_inputs(functional, inputs), training)
        else:
            outputs = self.head(inputs)
        outputs = ops.cast(outputs, "float32")
        if self._gives_chances:
            chances = ops.clip(outputs, keras.config.epsilon(), 1 - keras.config.epsilon())
            return ops.log(chances / (1 - chances))
        return outputs if self.prototypes is None else self.prototypes(outputs)

    def compute_mask(self, inputs: list[Tensor], previous_mask: list[Tensor | None]) -> None:
        """Return no mask: that of a sequence does not apply to its one logit."""

    def logits(self, outputs: Tensor) -> Tensor:
        """Return the log-odds that each row is in-domain, in shape (rows, 1), from this layer's outputs."""
        if self.prototypes is None:
            return outputs
        return self.loss.scale * (outputs[:, 1:] - outputs[:, :1])

    def row_losses(self, in_domain: Tensor, outputs: Tensor) -> Tensor:
        """Return L_ABC for each row, given l_ABC in shape (rows, 1)."""
        losses = self.loss.call(in_domain, outputs)
        if self.prototypes is not None:
            losses += self.loss.prototype_term(self.prototypes.directions())
        return losses


def _ends_in_sigmoid(head: keras.Layer) -> bool:
    functional = functional_of(head)
    for operation in reversed([x.operation for x in flatten(functional).calls] if functional else [head]):
        name = getattr(getattr(operation, "activation", None), "__name__", type(operation).__name__)
        if name not in _SHAPING and not (name == "linear" and not operation.weights):
            return name.lower() == "sigmoid"
    return False


def get_detection_loss(loss: str | keras.Loss | None) -> keras.Loss | None:
    """Return the loss that `DBTModel`'s `detection_loss` argument stands for, or raise a `ValueError`."""
    if loss == "binary_crossentropy":
        return keras.losses.BinaryCrossentropy(from_logits=True)
    if loss == "hyperspherical":
        return Hyperspherical()
    if loss is None or (isinstance(loss, keras.Loss) and getattr(loss, "from_logits", True)):
        return loss
    raise ValueError(
        "`detection_loss` must be 'binary_crossentropy', 'hyperspherical', None, or a keras.Loss that takes "
        f"logits (from_logits=True). Received: detection_loss={loss!r}"
    )
