"""A trained network's answers. Predictions, scores and exports all come from here, and so agree."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import keras
import numpy as np

from dbt_tf.inference.gate_scores import GATE_SCORES, gate_for, scores_for


@dataclass(frozen=True)
class Predictor:
    """Call it on inputs.

    Args:
        class_weights: Gives those of a face run's classifier: its class vectors, or a kernel and a bias.
        feed: Gives for a model the function that runs it on inputs: on files, or in an export on tensors.
    """

    recipe: Any
    classes: int
    backbone: keras.Model
    detector: keras.Model | None
    class_weights: Callable[[], list[np.ndarray]]
    feed: Callable[[keras.Model], Callable[[Any], Any]]

    @property
    def gate(self) -> str | None:
        return gate_for(self.detector is not None)

    def __call__(self, inputs: Any) -> Answers:
        return Answers(self, inputs)


@dataclass(frozen=True)
class Answers:
    """Nothing is computed until it is asked for, and the backbone runs once."""

    predictor: Predictor
    inputs: Any

    @functools.cached_property
    def outputs(self) -> Any:
        """Logits, or embeddings."""
        return self.predictor.feed(self.predictor.backbone)(self.inputs)

    def gate_score(self) -> Any:
        assert self.predictor.gate is not None
        return self._score(self.predictor.gate)

    def all_scores(self) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(self._score(name)) for name in scores_for(self.predictor.detector is not None)
        }

    def _score(self, name: str) -> Any:
        return resolve_name(GATE_SCORES[name].function)(self)
