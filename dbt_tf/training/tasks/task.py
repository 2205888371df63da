"""What the run loop needs from a kind of data. Unless it says otherwise, a task is a classifier's."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import LabelledData
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.deploy.runners import runner
from dbt_tf.evaluation.classification import accuracies, confusion
from dbt_tf.evaluation.statistics import Score
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.tasks.detector_check import probe_indices
from dbt_tf.utils.fingerprints import digest

_SAMPLES = 16


class Network(NamedTuple):
    backbone: keras.Model
    classifier: keras.Layer | None = None


class Task(ABC):
    """A resolved recipe with its data. `noise` is None for a method that uses none.

    A run's length may depend on its data, so the two readers get `settings`: a recipe whose length and
    schedule are not yet resolved.
    """

    unit = "images"

    def __init__(self, recipe: Any, data: LabelledData, noise: Noise | None) -> None:
        self.recipe, self.data, self.noise = recipe, data, noise
        self.classes = data.train.classes
        self.scored = {name: split for name, split in data.splits.items() if name != "train"}
        self.model_type: type[DBTModel] = resolve_name(METHODS[recipe.method].model)
        self.feed: Callable[[Any], Any] = functools.cache(functools.partial(runner, recipe))

    @classmethod
    def open(cls, recipe: Recipe, path: Path, *noise: Path) -> Self:
        """For a recipe that is already resolved."""
        data = cls.read_data(recipe, path)
        return cls(recipe, data, cls.read_noise(recipe, data, noise) if recipe.uses_noise else None)

    @staticmethod
    @abstractmethod
    def read_data(settings: Any, path: Path) -> LabelledData: ...

    @staticmethod
    @abstractmethod
    def read_noise(settings: Any, data: Any, folders: Sequence[Path]) -> Noise: ...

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
    def batches(self, pool: Any, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        """Rows from `pool`, which depend on the seed and the step alone."""

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        stream = Stream(steps, self.recipe.batch_size, self.recipe.seed, shard)
        return self.batches(self.data.train.rows, self.data.train.labels, stream)

    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        assert self.noise is not None
        return self.batches(self.noise.train, None, Stream(steps, rows, self.recipe.seed, shard))

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        """Scores under flat names, such as `lfw/accuracy`."""
        return self.scores(self.outputs(backbone))

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        return {name: self.feed(backbone)(split.rows) for name, split in self.scored.items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for name, split in self.scored.items():
            scores |= accuracies(name, outputs[name], split.labels, self.classes)
        return scores

    def confusions(self, outputs: dict[str, np.ndarray]) -> dict[str, list[list[int]]]:
        """Of each scored split, if its classes have names."""
        splits = self.scored.items() if self.data.class_names else ()
        return {name: confusion(outputs[name], split.labels, self.classes) for name, split in splits}

    def scored_on(self) -> str:
        """A fingerprint of the data that `evaluate` reads. It may change without training anew."""
        return digest(*(split.fingerprint() for split in self.scored.values()))

    def probes(self) -> dict[str, Any]:
        """Inputs that test the gate: `real` ones, from any validation split, and held-out `noise`."""
        pool = self.data.validation_rows or self.data.train.rows
        return {
            "real": pool.select(probe_indices(pool)),
            **({"noise": self.noise.held_out} if self.noise else {}),
        }

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of the training `data`, and of what other flags gave, by their names."""
        noise = {"noise": self.noise.train.fingerprint()} if self.noise else {}
        return {"data": self.data.train.fingerprint(), **noise}

    def trained_on(self) -> dict[str, Any]:
        """By which later commands tell this run's `training` files and `noise` from new ones."""
        noise = self.noise and self.noise.marks
        return {"training": self.data.training_marks()} | ({} if noise is None else {"noise": noise})

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self.data.train.labels),
            "classes": self.classes,
            "validation_examples": len(self.data.validation_rows),
            "noise_examples": len(self.noise.train) if self.noise else 0,
            **self.data.more_counts(),
        }

    def notes(self) -> list[str]:
        return [*self.data.notes, *(self.noise.notes if self.noise else ())]

    def warnings(self) -> list[str]:
        return [*self.data.warnings, *(self.noise.warnings if self.noise else ())]

    def samples(self) -> dict[str, np.ndarray]:
        """Some rows as the network sees them in training, as RGB pictures."""
        train, stream = self.data.train, Stream(range(1), _SAMPLES, self.recipe.seed)
        batches = {"Labelled": self.batches(train.rows, train.labels, stream)}
        if self.noise:
            batches["Noise"] = self.noise_batches(range(1), _SAMPLES)
        first = {name: tf.nest.flatten(next(iter(dataset)))[0].numpy() for name, dataset in batches.items()}
        return {name: np.stack(list(map(self.picture, rows))) for name, rows in first.items()}

    def picture(self, row: np.ndarray) -> np.ndarray:
        return row.astype(np.uint8)
