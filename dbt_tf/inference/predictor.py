"""A trained network's answers. Predictions, scores and exports all come from here, and so agree."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.heads import cosines
from dbt_tf.inference.runners import Runner, joined, runner
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import functional_graph
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.recipes.recipe import FaceRecipe

Arrays = dict[str, Any]


@dataclass
class Predictor:
    """An input gives activations, and those give the answers: `outputs`, and gate scores by their names.

    Args:
        classes: Any further outputs, such as a background class, are ignored.
        class_weights: Those of a classifier on embeddings: its class vectors, or a kernel and a bias.
        fitted: For each fitted gate score, what its `fit` gave.
    """

    recipe: Any
    classes: int
    backbone: keras.Model
    detector: keras.Model | None = None
    class_weights: list[Any] = field(default_factory=list)
    fitted: dict[str, Arrays] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.class_weights, self.fitted = tf.nest.map_structure(
            tf.constant, (self.class_weights, self.fitted)
        )
        graph = flatten(functional_graph(self.backbone))
        top = None if isinstance(self.recipe, FaceRecipe) else graph.last_dense()
        features = top.inputs[0] if top else graph.outputs
        self.feature_size: Any = features.shape[-1]
        self._network = graph.until({"outputs": graph.outputs, "features": features})

    def __call__(
        self, rows: Any, scores: Collection[str] = (), also: Collection[str] = ("outputs",)
    ) -> Arrays:
        """NumPy arrays for images or sounds: these `scores`, and these activations."""
        answers = (
            self.scores(seen, scores) | {name: seen[name] for name in also} for seen in self.seen_in(rows)
        )
        return joined([tf.nest.map_structure(np.asarray, batch) for batch in answers])

    def fit_scores(self, features: np.ndarray, labels: np.ndarray) -> dict[str, Arrays]:
        """Fits the gate scores that need it on these training rows, and returns their arrays."""
        modules = {name: import_module(score.module) for name, score in GATE_SCORES.items() if score.fitted}
        arrays = {name: module.fit(features, labels) for name, module in modules.items()}
        self.fitted = tf.nest.map_structure(tf.constant, arrays)
        return arrays

    def seen_in(self, rows: Any) -> Iterator[Arrays]:
        """The activations, a batch at a time."""
        return self._runner.batches(rows)

    def activations(self, inputs: Any) -> Arrays:
        """A batch's `outputs`, the `features` before them, and any `detection`."""
        seen = {name: tf.cast(x, tf.float32) for name, x in self._network([inputs], training=False).items()}
        return seen | ({"detection": self.detector(inputs, training=False)[:, 0]} if self.detector else {})

    def scores(self, seen: Arrays, names: Collection[str]) -> Arrays:
        seen = tf.nest.map_structure(tf.convert_to_tensor, seen)
        seen["logits"] = self._logits(seen["outputs"])[:, : self.classes]
        return {
            name: import_module(GATE_SCORES[name].module).score(seen, **self.fitted.get(name, {}))
            for name in names
        }

    @functools.cached_property
    def _runner(self) -> Runner:
        return runner(self.recipe, self.activations)

    def _logits(self, outputs: Any) -> Any:
        match self.class_weights:
            case [vectors]:
                return self.recipe.scale * cosines(outputs, vectors)
            case [kernel, bias]:
                return outputs @ kernel + bias
        return outputs
