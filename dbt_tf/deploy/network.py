"""The one graph from a network's input to its gated answer. Predictions, scores and exports all run it.

input -> early layers -> DBT's head: stop? -> late layers -> label or embedding -> gate score: accept? -> who?
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Labelled, Rows, places_in_class
from dbt_tf.data.faces.alignment import SIDE
from dbt_tf.deploy.faces.naming import Namer
from dbt_tf.deploy.gate_scores import fit_scores
from dbt_tf.deploy.levels import FACES, LEVELS, Range
from dbt_tf.deploy.runners import Runner, joined, runner_with_levels
from dbt_tf.heads import cosines
from dbt_tf.modeling.graph import Part, flatten
from dbt_tf.modeling.split import functional_graph, head_of, split_model
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.recipes.recipe import FaceRecipe, Recipe
from dbt_tf.runs.measurements import place_of
from dbt_tf.runs.trained import Arrays, Trained
from dbt_tf.utils.lone_rows import never_alone

STOPPED_SCORE = np.finfo(np.float32).min
# The distances of a gate are fitted on at most so many training rows, and numbers in their features.
MOST_GATE_ROWS, MOST_GATE_VALUES = 5000, 8_000_000

Tensors = dict[str, tf.Tensor]
LateLayers = Callable[[list[tf.Tensor]], Tensors]


def crop_sides_of(backbone: keras.Model) -> list[int]:
    """Return the sides of the squares that a face network takes for aligned crops, and not for photos."""
    return [SIDE, backbone.inputs[0].shape[1]]


@dataclass(eq=False)
class Network:
    """A trained backbone with its head and its gate. An input gives activations, and those give the answer.

    Args:
        classes: Any further outputs, such as a background class, are ignored.
        class_weights: Those of a classifier on embeddings: its class vectors, or a kernel and a bias.
        fitted: For each gate score that needs fitting, the arrays that its `fit` gave, and the `Range` of
            the training inputs' levels.
        split: Where the detector leaves the backbone. The layers before that run once for both.
        gate: The name of the score that the answer holds, if any.
        threshold: The least such score that is accepted, if that could be set.
        exit_below: Rows with a lower `detection` skip the late layers.
        namer: The people whom a face network names.
    """

    recipe: Recipe
    classes: int
    backbone: keras.Model
    detector: keras.Model | None = None
    class_weights: list[np.ndarray] = field(default_factory=list)
    fitted: dict[str, Arrays] = field(default_factory=dict)
    split: int | str | None = None
    gate: str | None = None
    threshold: float | None = None
    exit_below: float | None = None
    namer: Namer | None = None
    class_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.parts: dict[str, Part] = {}
        if self.detector is None:
            graph = flatten(functional_graph(self.backbone))
        else:
            halves = split_model(self.backbone, self.split or self.recipe.split)
            self.parts = {"early": halves.pef, "head": head_of(self.detector, halves.pef)}
            graph = halves.ddf.graph
        top = None if self.recipe.embeds else graph.last_dense()
        features = top.inputs[0] if top else graph.outputs
        self.feature_size: int = features.shape[-1] or 0
        self.parts["late"] = graph.until({"outputs": graph.outputs, "features": features})

    @classmethod
    def of(cls, trained: Trained, scores: Collection[str] = ()) -> Network:
        """Return the graph of a trained model, with only the parts that these gate scores need."""
        detects = DETECTOR in scores
        return cls(
            trained.recipe,
            trained.description.counts["classes"],
            trained.backbone,
            trained.detector if detects else None,
            trained.class_weights,
            {name: arrays for name, arrays in trained.fitted.items() if name in (*scores, LEVELS)},
            trained.split if detects else None,
            class_names=trained.description.class_names,
        )

    @property
    def crop_sides(self) -> list[int]:
        return crop_sides_of(self.backbone)

    # On whole collections of inputs, giving NumPy arrays.

    def answers(self, rows: Rows) -> Arrays:
        """Return the `answer` for each input."""
        return self._answering(rows)

    def outputs(self, rows: Rows) -> Iterator[Arrays]:
        """Yield the answers with their texts, as an export gives them, a batch at a time."""
        class_names = np.array(self.class_names, object)
        for answer in self._answering.batches(rows):
            if "probabilities" in answer:
                answer["label"] = class_names[answer["probabilities"].argmax(axis=1)]
            if self.namer:
                answer["person"] = np.array(self.namer.names, object)[answer["person"]]
            if "passed" in answer:
                answer["stopped_at"] = np.where(answer["passed"], "", place_of(self.split or ""))
            if isinstance(self.recipe, PeopleRecipe):
                del answer["embedding"]
            yield answer

    def measure(self, rows: Rows, *names: str) -> Arrays:
        """Return these values for each input: any activation or gate score, `logits`, and `in_range`."""
        batches = []
        for seen in self.activations_of(rows):
            found = seen | self.scores(seen, [name for name in names if name in GATE_SCORES])
            if "logits" in names:
                found["logits"] = self.logits(seen["outputs"])
            if "in_range" in names:
                found["in_range"] = self.in_range(seen[LEVELS])
            batches.append({name: np.asarray(found[name]) for name in names})
        return joined(batches)

    def activations_of(self, rows: Rows) -> Iterator[Arrays]:
        """Yield the activations, a batch at a time."""
        return self._activating.batches(rows)

    def fit_scores(self, train: Labelled) -> None:
        """Fit the gate scores that need it."""
        # To a face run, new people are of no class, so it fits one cloud to all.
        labels = np.zeros_like(train.labels) if self.recipe.embeds else train.labels
        chosen = self.gate_rows(labels)
        names = ("features",) if self.recipe.embeds else ("features", "logits")
        seen = self._measure_some(train.rows, chosen, (*names, LEVELS))
        self.fitted = fit_scores(self.recipe.gate_names, seen, labels[chosen])
        limits = Range.around(seen[LEVELS], labels[chosen])
        self.fitted[LEVELS] = {name: np.array(limit) for name, limit in limits._asdict().items()}

    def gate_rows(self, labels: np.ndarray) -> np.ndarray:
        """Return the rows to fit the gate on. The classes take turns, so that a rare one is not lost."""
        order = np.lexsort((np.random.default_rng(self.recipe.seed).random(len(labels)), labels))
        turns = places_in_class(labels[order])
        most = max(2, min(MOST_GATE_ROWS, MOST_GATE_VALUES // self.feature_size))
        return np.sort(order[np.argsort(turns, kind="stable")[:most]])

    # On one batch, as operations that every export has.

    def activations(self, inputs: tf.Tensor, late: LateLayers | None = None) -> Tensors:
        """Return the `outputs`, the `features` before them, any `detection`, and whether that `passed`."""
        late = late or self._late
        if self.detector is None:
            return late([inputs])
        state = self.early(inputs)
        detection, *crossing = state
        if self.exit_below is None:
            return late(crossing) | {"detection": detection}
        return tf.cond(  # the runtimes stumble over an empty batch
            self.any_pass(detection), lambda: self.rest(state, late), lambda: self.all_stopped(state)
        )

    def early(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        """Return the head's logits, followed by all that the late layers need."""
        crossing = self.parts["early"]([inputs], training=False)
        return [tf.cast(self.parts["head"](crossing[:1], training=False)[:, 0], tf.float32), *crossing]

    def any_pass(self, detection: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(detection) >= self.exit_below

    def rest(self, state: Sequence[tf.Tensor], late: LateLayers | None = None) -> Tensors:
        """Return the activations, from what `early` gave. Only the rows that pass go on; others get zeros."""
        detection, *crossing = state
        passed = detection >= self.exit_below
        rows, ones = tf.where(passed)[:, 0], tf.cast(passed, tf.int32)
        found = (late or self._late)([tf.gather(tensor, rows) for tensor in crossing])
        places = tf.cumsum(ones) * ones  # in `found`, after a first row of zeros
        spread = {name: tf.gather(tf.pad(x, [(1, 0), (0, 0)]), places) for name, x in found.items()}
        return {"detection": detection, "passed": passed, **spread}

    def all_stopped(self, state: Sequence[tf.Tensor]) -> Tensors:
        """Return what `rest` would, for a batch in which no row passes."""
        detection, outputs = state[0], self.parts["late"].graph.outputs
        zeros = {name: tf.zeros([tf.shape(detection)[0], x.shape[-1]]) for name, x in outputs.items()}
        return {"detection": detection, "passed": detection >= self.exit_below, **zeros}

    def logits(self, outputs: tf.Tensor) -> tf.Tensor:
        """Return one logit for each class, from the backbone's outputs."""
        match self.class_weights:
            case [vectors] if isinstance(self.recipe, FaceRecipe):
                outputs = self.recipe.scale * cosines(outputs, vectors)
            case [kernel, bias]:
                outputs = outputs @ kernel + bias
        if outputs.shape[-1] == 1:  # a binary classifier's logit, of its second class
            return tf.concat([tf.zeros_like(outputs), outputs], axis=1)
        return outputs if outputs.shape[-1] == self.classes else outputs[:, : self.classes]

    def scores(self, seen: Tensors, names: Collection[str], zero: tf.Tensor | float = 0.0) -> Tensors:
        """Return these gate scores. `zero` is added to their fitted arrays; see `Serving`."""
        seen = {name: tf.convert_to_tensor(values) for name, values in seen.items()}
        if any(GATE_SCORES[name].needs_logits for name in names):
            seen["logits"] = self.logits(seen["outputs"])
        scores = {}
        for name in names:
            fitted = {key: tf.convert_to_tensor(x + zero) for key, x in self.fitted.get(name, {}).items()}
            scores[name] = import_module(GATE_SCORES[name].module).score(seen, **fitted)
        return scores

    def answer(self, seen: Tensors, score: tf.Tensor | None = None) -> Tensors:
        """Return `probabilities` or a unit `embedding`, and what any gate, early exit and gallery decide.

        Args:
            seen: The activations, with the inputs' levels.
            score: The gate's score, if the caller has computed it.
        """
        if self.recipe.embeds:
            answer = {"embedding": tf.math.l2_normalize(seen["outputs"], axis=1)}
        else:
            answer = {"probabilities": tf.nn.softmax(self.logits(seen["outputs"]))}
        if self.gate:
            answer["in_domain_score"] = self.scores(seen, [self.gate])[self.gate] if score is None else score
        if self.exit_below is not None:
            passed = seen["passed"]
            answer |= {"passed": passed, "head_score": seen["detection"]}
            answer["in_domain_score"] = tf.where(passed, answer["in_domain_score"], STOPPED_SCORE)
            if not self.recipe.embeds:
                answer["probabilities"] = tf.where(passed[:, None], answer["probabilities"], 0.0)
        accepted = self.in_range(seen[LEVELS])
        if self.threshold is not None:
            answer["accepted"] = accepted = accepted & (answer["in_domain_score"] >= self.threshold)
        if self.namer:
            answer |= self.namer(answer["embedding"], accepted)
        return answer

    def in_range(self, levels: tf.Tensor) -> tf.Tensor:
        """Return whether each input is neither far emptier nor far larger than the training inputs."""
        if LEVELS in self.fitted:
            return Range(**{name: float(x) for name, x in self.fitted[LEVELS].items()}).holds(levels)
        return (FACES if isinstance(self.recipe, FaceRecipe) else Range(0, np.inf)).holds(levels)

    @functools.cached_property
    def _activating(self) -> Runner:
        return runner_with_levels(self.recipe, self._seen)

    @functools.cached_property
    def _answering(self) -> Runner:
        return runner_with_levels(self.recipe, lambda inputs, levels: self.answer(self._seen(inputs, levels)))

    def _seen(self, inputs: tf.Tensor, levels: tf.Tensor) -> Tensors:
        return self.activations(inputs, never_alone(self._late)) | {LEVELS: levels}

    def _measure_some(self, rows: Rows, chosen: np.ndarray, names: Sequence[str]) -> Arrays:
        return self.measure(rows.select(chosen), *names)

    def _late(self, tensors: list[tf.Tensor]) -> Tensors:
        found = self.parts["late"](tensors, training=False)
        return {name: tf.cast(values, tf.float32) for name, values in found.items()}
