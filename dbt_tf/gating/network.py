"""The one graph from a network's input to its gated answer. Predictions, scores and exports all run it.

input -> early layers -> DBT's head: real? -> late layers -> label or embedding -> gate score: accept? -> who?
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Rows
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.levels import LEVELS, Range
from dbt_tf.gating.places import PLACE_SCORES, REAL_PLACE
from dbt_tf.gating.runners import Runner, joined
from dbt_tf.gating.scores import score_by
from dbt_tf.heads import cosines
from dbt_tf.modeling.graph import Part, flatten
from dbt_tf.modeling.split import functional_graph, head_of, split_model
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.measurements import Named, place_of
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.lone_rows import never_alone

STOPPED_SCORE = np.finfo(np.float32).min

Tensors = dict[str, tf.Tensor]
LateLayers = Callable[[list[tf.Tensor]], Tensors]

_ROWS_AT_ONCE = 1024  # of stored activations


class Namer(Hashable, Protocol):
    """The last step of a graph that names people: those of `names`, above the similarity `threshold`."""

    @property
    def names(self) -> list[str]: ...

    @property
    def threshold(self) -> float: ...

    def __call__(self, embedding: tf.Tensor, accepted: tf.Tensor) -> Tensors:
        """Return the `person` and the `nearest`, as places in `names`, the `similarity`, and `accepted`."""


@dataclass(frozen=True)
class Activations:
    """Stands in for inputs that have been through the network, with what `Network.activations_of` gave."""

    arrays: Named

    def __len__(self) -> int:
        return len(self.arrays["features"])

    def name(self, index: int) -> str:
        return f"row {index}"

    def select(self, indices: np.ndarray) -> Activations:
        return Activations({name: values[indices] for name, values in self.arrays.items()})

    def fingerprint(self) -> str:
        return digest(*self.arrays.values())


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
        event_threshold: A lower one for a sound that was cut from a recording, if the run knows only clips.
        head_threshold: The least `detection` that is accepted, if the head counts beside the gate.
        exits_early: Whether the rows below that skip the late layers.
        on_places: Whether the head is part of the backbone, as `gating.places` builds it.
        made_scenes: Whether that head learnt clips in made scenes.
        namer: The people whom a face network names.
    """

    recipe: Recipe
    classes: int
    backbone: keras.Model
    detector: keras.Model | None = None
    class_weights: list[np.ndarray] = field(default_factory=list)
    fitted: dict[str, Named] = field(default_factory=dict)
    split: int | str | None = None
    gate: str | None = None
    threshold: float | None = None
    event_threshold: float | None = None
    head_threshold: float | None = None
    exits_early: bool = False
    on_places: bool = False
    made_scenes: bool = False
    namer: Namer | None = None
    class_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.feed = feed_of(self.recipe)
        self.parts: dict[str, Part] = {}
        if self.detector is None:
            graph = flatten(functional_graph(self.backbone))
        else:
            cut = PLACE_SCORES if self.on_places else self.split or self.recipe.split
            halves = split_model(self.backbone, cut)
            self.parts = {"early": halves.pef, "head": head_of(self.detector, halves.pef)}
            graph = halves.ddf.graph
        top = None if self.recipe.embeds else graph.last_dense()
        features = top.inputs[0] if top else graph.outputs
        self.feature_size: int = features.shape[-1] or 0
        self.parts["late"] = graph.until({"outputs": graph.outputs, "features": features})

    @classmethod
    def of(cls, trained: Trained, scores: Collection[str] = ()) -> Network:
        """Return the graph of a trained model, with only the parts that these gate scores need."""
        on_places = bool(trained.head and trained.head.on_places and trained.detector)
        detects = on_places or DETECTOR in scores
        return cls(
            trained.recipe,
            trained.description.counts["classes"],
            trained.backbone,
            trained.detector if detects else None,
            trained.class_weights,
            {name: arrays for name, arrays in trained.fitted.items() if name in (*scores, LEVELS)},
            trained.split if detects else None,
            on_places=on_places,
            made_scenes=bool(trained.head and trained.head.made_scenes),
            class_names=trained.description.class_names,
        )

    @property
    def place_threshold(self) -> float | None:
        """The score from which a place counts as real, if it scores places."""
        if not self.on_places:
            return None
        if self.head_threshold is None or self.made_scenes:  # what keeps the faintest clips would mark gaps
            return REAL_PLACE
        return min(self.head_threshold, REAL_PLACE)

    # On whole collections of inputs, giving NumPy arrays.

    def answers(self, rows: Rows) -> Named:
        """Return the `answer` for each input, with its texts as bytes."""
        return self._answering(rows)

    def outputs(self, rows: Rows) -> Iterator[Named]:
        """Yield what an export gives, a batch at a time."""
        for answer in self._answering.batches(rows):
            for name in answer.keys() & {"label", "person", "nearest", "stopped_at"}:
                answer[name] = np.array([x.decode(errors="surrogatepass") for x in answer[name]], object)
            yield answer

    def curves(self, rows: Rows) -> Iterator[np.ndarray]:
        """Yield the scores of each input's places, for which only the early layers run."""
        return (curve for batch in self._listening.batches(rows) for curve in batch)

    def measure(self, rows: Rows, *names: str) -> Named:
        """Return these values for each input: activations, scores, `logits`, `in_range` or `accepted`."""
        batches = []
        for seen in self.activations_of(rows):
            found = seen | self.scores(seen, [name for name in names if name in GATE_SCORES])
            if "logits" in names:
                found["logits"] = self.logits(seen["outputs"])
            if "in_range" in names:
                found["in_range"] = self.in_range(seen[LEVELS])
            if "accepted" in names:
                found["accepted"] = self.answer(seen)["accepted"]
            batches.append({name: np.asarray(found[name]) for name in names})
        return joined(batches)

    def activations_of(self, rows: Rows) -> Iterator[Named]:
        """Yield the activations, a batch at a time."""
        if isinstance(rows, Activations):
            parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _ROWS_AT_ONCE))
            return (rows.select(part).arrays for part in parts)
        return self._activating.batches(rows)

    # On one batch, as operations that every export has.

    def activations(self, inputs: tf.Tensor, late: LateLayers | None = None) -> Tensors:
        """Return the `outputs`, the `features` before them, and what any head gives: see `_of_head`."""
        late = late or self._late
        if self.detector is None:
            return late([inputs])
        state = self.early(inputs)
        if not self.exits_early:
            return late(state[1:]) | self._of_head(state)
        return tf.cond(  # the runtimes stumble over an empty batch
            self.any_pass(state[0]), lambda: self.rest(state, late), lambda: self.all_stopped(state)
        )

    def early(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        """Return the head's logits, followed by all that the late layers need."""
        crossing = self.parts["early"]([inputs], training=False)
        return [tf.cast(self.parts["head"](crossing[:1], training=False)[:, 0], tf.float32), *crossing]

    def any_pass(self, detection: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(detection) >= self.head_threshold

    def rest(self, state: Sequence[tf.Tensor], late: LateLayers | None = None) -> Tensors:
        """Return the activations, from what `early` gave. Only the rows that pass go on; others get zeros."""
        detection, *crossing = state
        passed = detection >= self.head_threshold
        rows, ones = tf.where(passed)[:, 0], tf.cast(passed, tf.int32)
        found = (late or self._late)([tf.gather(tensor, rows) for tensor in crossing])
        places = tf.cumsum(ones) * ones  # in `found`, after a first row of zeros
        spread = {name: tf.gather(tf.pad(x, [(1, 0), (0, 0)]), places) for name, x in found.items()}
        return self._of_head(state) | spread

    def all_stopped(self, state: Sequence[tf.Tensor]) -> Tensors:
        """Return what `rest` would, for a batch in which no row passes."""
        detection, outputs = state[0], self.parts["late"].graph.outputs
        zeros = {name: tf.zeros([tf.shape(detection)[0], x.shape[-1]]) for name, x in outputs.items()}
        return self._of_head(state) | zeros

    def logits(self, outputs: tf.Tensor) -> tf.Tensor:
        """Return one logit for each class, from the backbone's outputs."""
        match self.class_weights:
            case [vectors] if self.recipe.logit_scale:
                outputs = self.recipe.logit_scale * cosines(outputs, vectors)
            case [kernel, bias]:
                outputs = outputs @ kernel + bias
        if outputs.shape[-1] == 1 < self.classes:  # a binary classifier's logit, of its second class
            return tf.concat([tf.zeros_like(outputs), outputs], axis=1)
        return outputs if outputs.shape[-1] == self.classes else outputs[:, : self.classes]

    def scores(self, seen: Tensors, names: Collection[str], zero: tf.Tensor | float = 0.0) -> Tensors:
        """Return these gate scores. `zero` is added to their fitted arrays; see `Serving`."""
        if any(GATE_SCORES[name].needs_logits for name in names):
            seen = seen | {"logits": self.logits(seen["outputs"])}
        return {
            name: score_by(name, seen, {key: x + zero for key, x in self.fitted.get(name, {}).items()})
            for name in names
        }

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
        accepted = self.in_range(seen[LEVELS])
        if self.on_places:
            answer[PLACE_SCORES] = seen[PLACE_SCORES]
        if self.head_threshold is not None:
            answer["head_score"], accepted = seen["detection"], accepted & seen["passed"]
        if self.exits_early:
            answer["passed"] = passed = seen["passed"]
            answer["in_domain_score"] = tf.where(passed, answer["in_domain_score"], STOPPED_SCORE)
            if not self.recipe.embeds:
                answer["probabilities"] = tf.where(passed[:, None], answer["probabilities"], 0.0)
        if self.event_threshold is not None:
            answer["accepted_as_event"] = accepted & (answer["in_domain_score"] >= self.event_threshold)
        if self.threshold is not None:
            answer["accepted"] = accepted = accepted & (answer["in_domain_score"] >= self.threshold)
        if self.namer:
            answer |= self.namer(answer["embedding"], accepted)
        return answer

    def in_range(self, levels: tf.Tensor) -> tf.Tensor:
        """Return whether each input is neither far emptier nor far larger than the training inputs."""
        if LEVELS in self.fitted:
            return Range(**{name: float(x) for name, x in self.fitted[LEVELS].items()}).holds(levels)
        return Range(self.recipe.least_contrast, np.inf).holds(levels)

    def with_texts(self, answer: Tensors, spell: Callable[[str], str | bytes]) -> Tensors:
        """Return an answer with its `label`, its people by name, and `stopped_at` in place of `passed`.

        Args:
            spell: Makes a name fit for a tensor.
        """
        answer = dict(answer)
        passed = answer.pop("passed", None)
        if self.class_names:
            best = tf.argmax(answer["probabilities"], axis=1, output_type=tf.int32)
            if passed is not None:
                best = tf.where(passed, best, len(self.class_names))
            answer["label"] = tf.gather([*map(spell, self.class_names), spell("")], best)
        if self.namer:
            names = tf.constant([*map(spell, self.namer.names)])
            answer |= {key: tf.gather(names, answer[key]) for key in ("person", "nearest")}
        if passed is not None:
            answer["stopped_at"] = tf.gather([place_of(self.split or ""), ""], tf.cast(passed, tf.int32))
        return answer

    @functools.cached_property
    def _activating(self) -> Runner:
        return self.feed.runner(self._seen)

    @functools.cached_property
    def _listening(self) -> Runner:
        return self.feed.runner(lambda inputs, _: self._of_head(self.early(inputs))[PLACE_SCORES])

    @functools.cached_property
    def _answering(self) -> Runner:
        def answered(inputs: tf.Tensor, levels: tf.Tensor) -> Tensors:
            answer = self.answer(self._seen(inputs, levels))
            return self.with_texts(answer, lambda name: name.encode(errors="surrogatepass"))

        return self.feed.runner(answered)

    def _seen(self, inputs: tf.Tensor, levels: tf.Tensor) -> Tensors:
        return self.activations(inputs, never_alone(self._late)) | {LEVELS: levels}

    def _of_head(self, state: Sequence[tf.Tensor]) -> Tensors:
        """Return the `detection`, whether that `passed` any threshold, and any scores of the places."""
        found = {"detection": state[0]}
        if self.head_threshold is not None:
            found["passed"] = state[0] >= self.head_threshold
        if self.on_places:
            found[PLACE_SCORES] = self.feed.laid_out(state[1][:, :, 0])
        return found

    def _late(self, tensors: list[tf.Tensor]) -> Tensors:
        found = self.parts["late"](tensors, training=False)
        return {name: tf.cast(values, tf.float32) for name, values in found.items()}
