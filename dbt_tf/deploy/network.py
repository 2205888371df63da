"""A trained network's answers. Predictions, scores and exports all come from here, and so agree."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.deploy.runners import Runner, joined, runner
from dbt_tf.heads import cosines
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import functional_graph, head_of, split_model
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.utils.lone_rows import never_alone

Arrays = dict[str, Any]
Wrapper = Callable[[Any], Any]


@dataclass
class Predictor:
    """An input gives activations, and those give the answers: `outputs`, and gate scores by their names.

    Args:
        classes: Any further outputs, such as a background class, are ignored.
        class_weights: Those of a classifier on embeddings: its class vectors, or a kernel and a bias.
        fitted: For each fitted gate score, what its `fit` gave.
        split: Where the detector leaves the backbone, if not at the recipe's. The layers before run once.
        exit_below: Rows with a lower `detection` skip the later layers, and get zeros from them.
    """

    recipe: Any
    classes: int
    backbone: keras.Model
    detector: keras.Model | None = None
    class_weights: list[Any] = field(default_factory=list)
    fitted: dict[str, Arrays] = field(default_factory=dict)
    split: int | str | None = None
    exit_below: float | None = None

    def __post_init__(self) -> None:
        self.class_weights, self.fitted = tf.nest.map_structure(
            tf.constant, (self.class_weights, self.fitted)
        )
        self.parts = {}
        if self.detector is None:
            graph = flatten(functional_graph(self.backbone))
        else:
            parts = split_model(self.backbone, self.split or self.recipe.split)
            graph, self.parts = (
                parts.ddf.graph,
                {"early": parts.pef, "head": head_of(self.detector, parts.pef)},
            )
        top = None if isinstance(self.recipe, FaceRecipe) else graph.last_dense()
        features = top.inputs[0] if top else graph.outputs
        self.feature_size: Any = features.shape[-1]
        self.parts["late"] = graph.until({"outputs": graph.outputs, "features": features})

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

    def activations(self, inputs: Any, wrap: Wrapper | None = None) -> Arrays:
        """A batch's `outputs`, the `features` before them, any `detection`, and whether that `passed`."""
        if self.detector is None:
            return self._late([inputs])
        detection, *crossing = state = self.early(inputs)
        if self.exit_below is None:
            return self._late(crossing) | {"detection": detection}
        branches = (functools.partial(self.rest, state, some, wrap) for some in (True, False))
        return tf.cond(self.any_pass(detection), *branches)  # the runtimes stumble over an empty batch

    def early(self, inputs: Any) -> list[Any]:
        """The head's logits, then all that the later layers need."""
        crossing = self.parts["early"]([inputs], training=False)
        return [tf.cast(self.parts["head"](crossing[:1], training=False)[:, 0], tf.float32), *crossing]

    def any_pass(self, detection: Any) -> Any:
        return tf.reduce_max(detection) >= self.exit_below

    def rest(self, state: Sequence[Any], some_pass: bool, wrap: Wrapper | None = None) -> Arrays:
        """The activations, from what `early` gave."""
        detection, *crossing = state
        seen = {"detection": detection, "passed": (passed := detection >= self.exit_below)}
        if not some_pass:
            values = self.parts["late"].graph.outputs.items()
            return seen | {name: tf.zeros([tf.shape(detection)[0], x.shape[-1]]) for name, x in values}
        rows, ones = tf.where(passed)[:, 0], tf.cast(passed, tf.int32)
        found = (wrap(self._late) if wrap else self._late)([tf.gather(x, rows) for x in crossing])
        places = tf.cumsum(ones) * ones
        return seen | {name: tf.gather(tf.pad(x, [(1, 0), (0, 0)]), places) for name, x in found.items()}

    def scores(self, seen: Arrays, names: Collection[str], fitted: Any = None) -> Arrays:
        seen = tf.nest.map_structure(tf.convert_to_tensor, seen)
        seen["logits"] = self._logits(seen["outputs"])[:, : self.classes]
        return {
            name: import_module(GATE_SCORES[name].module).score(seen, **(fitted or self.fitted).get(name, {}))
            for name in names
        }

    @functools.cached_property
    def _runner(self) -> Runner:
        return runner(self.recipe, functools.partial(self.activations, wrap=never_alone))

    def _late(self, tensors: list[Any]) -> Arrays:
        return {
            name: tf.cast(x, tf.float32) for name, x in self.parts["late"](tensors, training=False).items()
        }

    def _logits(self, outputs: Any) -> Any:
        match self.class_weights:
            case [vectors]:
                return self.recipe.scale * cosines(outputs, vectors)
            case [kernel, bias]:
                return outputs @ kernel + bias
        return outputs
