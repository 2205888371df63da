"""What the run loop needs from an experiment."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.shards import WHOLE, Shard
from dbt_tf.inference import runner
from dbt_tf.model import DBTModel
from dbt_tf.reporting.statistics import Score, share
from dbt_tf.training.recipe import Recipe

SAMPLES = 16


class Network(NamedTuple):
    backbone: keras.Model
    classifier: keras.Layer | None = None


class Task(ABC):
    """Labelled data and noise. Making one, from a recipe, `--data` and `--noise`, opens and checks them.

    It must not read the run's length or schedule from its recipe: they may depend on its counts.
    """

    recipe: Recipe
    classes: int
    class_names: Sequence[str] = ()  # of a classifier
    unit = "images"
    layout = ""  # the corpus that the data was recognised as, if any
    model_type: type[DBTModel] = DBTModel

    @abstractmethod
    def network(self, classes: int) -> Network:
        """A new, built network for this task's batches."""

    def classification_loss(self) -> keras.Loss:
        """L_MC."""
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def detection_loss(self) -> str | keras.Loss:
        """L_ABC."""
        return "binary_crossentropy"

    @abstractmethod
    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        """A shard's inputs and labels for each of `steps`, which depend on the seed and the step alone."""

    @abstractmethod
    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        """As `labelled_batches`, without labels."""

    @functools.cached_property
    def traced(self) -> Callable[[keras.Model], Any]:
        """Gives a model's `inference.Runner`, and the same one each time."""
        return functools.cache(lambda model: runner(self.recipe, model))

    def labelled_splits(self) -> dict[str, tuple[Any, np.ndarray]]:
        """A classifier's inputs and labels for each split that is scored."""
        return {}

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        """Scores under flat names, such as `lfw/accuracy`."""
        return self.scores(self.outputs(backbone))

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        """For each set of inputs that is scored."""
        return {name: self.traced(backbone)(inputs) for name, (inputs, _) in self.labelled_splits().items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for name, (_, labels) in self.labelled_splits().items():
            scores |= accuracies(name, outputs[name], labels, self.classes)
        return scores

    def confusions(self, outputs: dict[str, np.ndarray]) -> dict[str, list[list[int]]]:
        """Rows of (class, class given, count) for each split."""
        found = {}
        for name, (_, labels) in self.labelled_splits().items():
            given = outputs[name][:, : self.classes].argmax(axis=1)
            found[name] = np.vstack(np.unique([labels, given], axis=1, return_counts=True)).T.tolist()
        return found

    @abstractmethod
    def probes(self) -> dict[str, Any]:
        """Inputs that test the gate: `real` ones, and where they exist, `blurred_real` and `noise`.

        Real ones come from the validation split if there is one. Noise is never that which was trained on.
        """

    def caveats(self) -> list[str]:
        """What a reader of the scores must know."""
        return []

    def notes(self) -> list[str]:
        """What was decided on the user's behalf."""
        return []

    @property
    @abstractmethod
    def fingerprints(self) -> dict[str, str]:
        """By the name of the flag that gave the data."""

    def scored_on(self) -> str:
        """A fingerprint of the data that `evaluate` reads. It may change without training anew."""
        return ""

    @abstractmethod
    def counts(self) -> dict[str, int]:
        """At least `examples` and `classes`."""

    @abstractmethod
    def samples(self) -> dict[str, np.ndarray]:
        """Some rows as the network sees them in training, as RGB pictures."""


def accuracies(split: str, logits: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, Score]:
    """Top-1 and top-5 among the first `classes` outputs, so without a background class. A tie is a miss."""
    own = np.take_along_axis(logits, labels[:, None], axis=1)
    ranks = classes - (logits[:, :classes] < own).sum(axis=1)
    return {f"{split}/top{k}_accuracy": share(ranks <= k) for k in (1, 5) if k < classes}
