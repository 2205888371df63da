"""A trained model's answers: its outputs, and two measures of whether an input belongs to its domain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from dbt_tf.evaluation.features import cosines, unit
from dbt_tf.inference import Runner


@dataclass(frozen=True)
class Predictor:
    """`class_weights` are those of a face run's classifier: its class vectors, or a kernel and a bias."""

    recipe: Any
    classes: int
    backbone: Runner
    detector: Runner | None
    class_weights: list[np.ndarray]

    def readings(self, inputs: Any) -> dict[str, np.ndarray]:
        """The `detector`'s logit and the log of the maximum `softmax`. Both are higher for real inputs."""
        detector = {"detector": self.detector(inputs)[:, 0]} if self.detector else {}
        return {**detector, "softmax": self._log_maximum_softmax(self.backbone(inputs))}

    def _log_maximum_softmax(self, outputs: np.ndarray) -> np.ndarray:
        match self.class_weights:
            case [vectors]:
                blocks = (self.recipe.scale * block for _, block in cosines(unit(outputs), unit(vectors)))
            case [kernel, bias]:
                blocks = (block + bias for _, block in cosines(outputs, kernel.T))
            case _:
                blocks = (block for block in [outputs])
        # In float32, every confident answer would tie at 1.
        logits = (block[:, : self.classes].astype(np.float64) for block in blocks)
        return np.concatenate([-logsumexp(x - x.max(axis=1, keepdims=True), axis=1) for x in logits])
