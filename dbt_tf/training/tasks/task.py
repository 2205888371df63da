"""What training needs from a kind of data. The defaults are those of a classifier."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import TRAIN, Examples, R, Rows
from dbt_tf.data.noise.likeness import sample_indices
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.data.screening import marks_of
from dbt_tf.evaluation.classification import accuracies, confusion
from dbt_tf.evaluation.statistics import Score
from dbt_tf.gating.feeds import runner
from dbt_tf.kinds import KINDS
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.fingerprints import digest

_PICTURES = 16
_HASHED_ROWS = 1000  # of data that was not decoded in advance


class Architecture(NamedTuple):
    """A backbone, and the classifier that follows it only in training, if there is one."""

    backbone: keras.Model
    classifier: keras.Layer | None = None


class Task(ABC, Generic[R]):
    """A resolved recipe with its data. `noise` is None for a method that uses none."""

    unit = "images"
    folds: np.ndarray | None = None  # of the training rows, if those are also its validation rows

    def __init__(self, recipe: Recipe, data: Examples[R], noise: Noise[R] | None) -> None:
        self.recipe, self.data, self.noise = recipe, data, noise
        self.classes = data.train.classes
        self.scored = {name: split for name, split in data.parts.items() if name != "train"}
        self.feed = functools.cache(functools.partial(runner, recipe))

    @staticmethod
    @abstractmethod
    def read_noise(recipe: Any, data: Examples, folders: Sequence[Path]) -> Noise:
        """Return the noise in `folders`, or without any, what this kind of data can make for itself."""

    @abstractmethod
    def network(self, classes: int) -> Architecture:
        """Return a new, built network for this task's batches."""

    @abstractmethod
    def batches(self, pool: R, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        """Return batches of rows from `pool`, which depend on the seed and the step alone."""

    def seeded_network(self, classes: int) -> Architecture:
        keras.utils.set_random_seed(self.recipe.seed)
        return self.network(classes)

    def model_type(self) -> type[DBTModel]:
        return resolve_name(METHODS[self.recipe.method].model)

    def before_first_step(self, model: DBTModel) -> None:
        """Set any first weights that depend on the data."""
        return

    def completed(self, model: Trained) -> Trained:
        """Return the finished model with anything more that this kind of run keeps."""
        return model

    def classification_loss(self) -> keras.Loss:
        """Return the loss on the labelled rows, the paper's L_MC."""
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def detection_loss(self) -> str | keras.Loss:
        """Return the loss of the head that tells real inputs from noise, the paper's L_ABC."""
        return "binary_crossentropy"

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        stream = Stream(steps, self.recipe.batch_size, self.recipe.seed, shard)
        return self.batches(self.data.train.rows, self.data.train.labels, stream)

    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        assert self.noise is not None
        return self.batches(self.noise.train, None, Stream(steps, rows, self.recipe.seed, shard))

    def in_pieces(self, batches: tf.data.Dataset, steps: range, pieces: int) -> tf.data.Dataset:
        """Return each step's batch in equal pieces, as the model's `train_step` takes them."""
        return batches.flat_map(lambda *batch: cut(batch, pieces)) if pieces > 1 else batches

    def two_rows(self) -> np.ndarray:
        """Return the smallest batch on which to count the network's work. See `utils.lone_rows`."""
        return np.zeros((2, *self.labelled_batches(range(1)).element_spec[0].shape[1:]), np.float32)

    def choose_groups(self, accuracy: Callable[[np.ndarray], float]) -> None:
        """Settle `folds`, if the files' names hold several kinds of group. `accuracy` scores any folds."""
        return

    def hide_test_set(self) -> None:
        """Leave only the validation split to be scored."""
        self.scored = {name: split for name, split in self.scored.items() if name == "validation"}

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        """Return the backbone's scores, under names such as `lfw/accuracy`."""
        return self.scores(self.outputs(backbone))

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        return {name: self.feed(backbone)(split.rows) for name, split in self.scored.items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for name, split in self.scored.items():
            scores |= accuracies(name, outputs[name], split.labels, self.classes)
        return scores

    def confusions(self, outputs: dict[str, np.ndarray]) -> dict[str, list[list[int]]]:
        """Return the confusion counts of each scored split, if there are several named classes."""
        splits = self.scored.items() if len(self.data.class_names) > 1 else ()
        return {name: confusion(outputs[name], split.labels, self.classes) for name, split in splits}

    def scored_on(self) -> str:
        """Return a fingerprint of the data that `evaluate` reads. It may change without training anew."""
        return digest(*(split.fingerprint() for split in self.scored.values()))

    @property
    def knows_gaps(self) -> bool:
        """Whether the noise includes what lies between labelled stretches."""
        return self.noise is not None and self.noise.neighbours is not None

    @property
    def makes_scenes(self) -> bool:
        """Whether a head on places is to learn the training clips amid the noise."""
        return False

    @functools.cached_property
    def probes(self) -> dict[str, Rows]:
        return {kind: rows for kind, rows in self.gate_inputs().items() if len(rows)}

    def gate_inputs(self) -> dict[str, Rows]:
        """Return what sets and tests the gate: `real` inputs, from any validation split, and `noise`."""
        real: Rows = (self.data.validation or self.data.train).rows
        real = real.select(sample_indices(real))
        noise = {"noise": self.noise.held_out} if self.noise else {}
        return {"real": self.as_met(real), **noise, **self.shortcut_tests(real)}

    def as_met(self, rows: Rows) -> Rows:
        """Return real inputs in the form that the gate will meet, on which it is fitted and set."""
        return rows

    def shortcut_tests(self, real: Rows) -> dict[str, Rows]:
        """Return `real` inputs made like the noise in all but content, and noise made like them, by kind."""
        return {}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """The fingerprints of the inputs to training, by their flags: `data`, `noise` or `backbone`."""
        noise = {"noise": self.noise.train.fingerprint()} if self.noise else {}
        return {"data": self.data.train.fingerprint(), **noise}

    def trained_on(self) -> dict[str, np.ndarray]:
        """Return the marks by which later commands recognise this run's `training` files and `noise`."""
        data, train = self.data, self.data.splits == TRAIN
        if data.decoded_hashes is None or data.thumbnails is None:
            hashes, thumbnails = marks_of(data.train.rows, _HASHED_ROWS)
        else:
            hashes, thumbnails = data.decoded_hashes[train], data.thumbnails[train]
        found: dict[str, np.ndarray] = {"training": hashes, "thumbnails": thumbnails}
        if self.noise and self.noise.decoded_hashes is not None:
            found["noise"] = self.noise.decoded_hashes
        return found

    def counts(self) -> dict[str, int]:
        return {
            "examples": self.data.count(TRAIN),
            "classes": self.classes,
            "validation_examples": len(self.scored["validation"].labels)
            if "validation" in self.scored
            else 0,
            "noise_examples": len(self.noise.train) if self.noise else 0,
        }

    def notes(self) -> list[str]:
        return [*self.data.notes, *(self.noise.notes if self.noise else ())]

    def warnings(self) -> list[str]:
        return [*self.data.warnings, *(self.noise.warnings if self.noise else ())]

    def samples(self) -> dict[str, np.ndarray]:
        """Return some rows as the network sees them in training, as RGB pictures."""
        train, stream = self.data.train, Stream(range(1), _PICTURES, self.recipe.seed)
        batches = {"Labelled": self.batches(train.rows, train.labels, stream)}
        if self.noise:
            batches["Noise"] = self.noise_batches(range(1), _PICTURES)
        first = {name: tf.nest.flatten(next(iter(dataset)))[0].numpy() for name, dataset in batches.items()}
        return {name: np.stack(list(map(self.picture, rows))) for name, rows in first.items()}

    def picture(self, row: np.ndarray) -> np.ndarray:
        return row.astype(np.uint8)


def task_type(recipe: Recipe) -> type[Task]:
    return resolve_name(KINDS[recipe.kind].task)


def open_task(recipe: Recipe, data: Examples, noise: Sequence[Path]) -> Task:
    """Return the task of a resolved recipe, with its noise read."""
    make = task_type(recipe)
    return make(recipe, data, make.read_noise(recipe, data, noise) if recipe.uses_noise else None)


def cut(batch: tuple, pieces: int) -> tf.data.Dataset:
    def stacked(rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(rows, [pieces, rows.shape[0] // pieces, *rows.shape[1:]])

    return tf.data.Dataset.from_tensor_slices(tf.nest.map_structure(stacked, batch))


@contextmanager
def dtype_policy(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
