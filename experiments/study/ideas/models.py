"""Variants of the joint loss. They are made for one device, and for saving nothing but the backbone."""

from typing import Any

import keras
import tensorflow as tf

from dbt_tf.modeling.batch import LABELLED, NOISE, Batch
from dbt_tf.modeling.detector import Detector
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.split import split_model


class Exposing(DBTModel):
    """DBT together with outlier exposure, at that method's usual weight."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["exposure_weight"] = 0.5
        super().__init__(*args, **kwargs)


class Mining(DBTModel):
    """Trains on the quarter of each batch's noise that the detector finds most real."""

    def _batch(self, data: Any) -> Batch:
        (inputs, labels), detector = data, self.detector
        assert detector is not None
        features = self._parts.pef([tf.cast(inputs[NOISE], tf.float32)], training=False)
        realness = detector.logits(detector(features[:1], training=False))[:, 0]
        hardest = tf.math.top_k(realness, tf.size(realness) // 4).indices
        return super()._batch(
            ({LABELLED: inputs[LABELLED], NOISE: tf.gather(inputs[NOISE], hardest)}, labels)
        )


class SeveralHeads(DBTModel):
    """Has a head after every second layer from the third to the split. L_ABC is the mean of their losses."""

    def __init__(self, backbone: keras.Model, split: int, **kwargs: Any) -> None:
        super().__init__(backbone, split, **kwargs)
        assert self.detector is not None
        early = [split_model(backbone, count).pef for count in range(3, split, 2)]
        self.early_heads = [Detector(pef, None, self.head_width, self.detector.loss) for pef in early]
        self.detector.early_heads = self.early_heads  # where a checkpoint finds their weights
        graph = self._parts.pef.graph
        calls = {call.name: call for call in graph.calls}
        graph.outputs = [*graph.outputs, *(calls[pef.graph.calls[-1].name].outputs[0] for pef in early)]

    def _detection_loss(self, features: list[Any], batch: Batch, training: bool) -> Any:
        losses = [super()._detection_loss(features, batch, training)]
        for head, tap in zip(self.early_heads, features[-len(self.early_heads) :], strict=True):
            losses.append(tf.reduce_mean(head.row_losses(batch.in_domain(), head([tap], training=training))))
        return tf.reduce_mean(losses)

    def _late_outputs(self, features: list[Any], batch: Batch, training: bool) -> Any:
        return super()._late_outputs(features[: -len(self.early_heads)], batch, training)
