"""Image classification: cross-entropy over classes, scored by accuracy."""

from __future__ import annotations

from pathlib import Path

import keras
import numpy as np

from dbt_tf.data.folders import open_splits
from dbt_tf.data.images import Labelled, digest
from dbt_tf.data.tfds import is_tfds, open_tfds
from dbt_tf.errors import InputError
from dbt_tf.reporting.statistics import Score
from dbt_tf.tasks.images import ImageTask
from dbt_tf.tasks.task import Network, accuracies
from dbt_tf.training.recipe import ClassificationRecipe


class ClassificationTask(ImageTask):
    """`data` is a set of tensorflow-datasets, or holds a folder per split with a folder per class in each."""

    def __init__(self, recipe: ClassificationRecipe, data: Path, *noise: Path) -> None:
        train, test, names = (open_tfds if is_tfds(data) else open_splits)(data, recipe.test_split)
        self.splits: dict[str, Labelled] = {}
        validation = None
        if recipe.validation_share:
            held_out = _share_of_each(train.labels, recipe.validation_share, seed=0)  # whatever the run's
            if emptied := np.setdiff1d(train.labels, train.labels[~held_out]).tolist():
                raise InputError(
                    f"validation_share={recipe.validation_share}: leaves the class {names[emptied[0]]!r} no "
                    "image to train on"
                )
            train, self.splits["validation"] = train.select(~held_out), train.select(held_out)
            validation = self.splits["validation"].images
        if recipe.fraction < 1:
            train = train.select(_share_of_each(train.labels, recipe.fraction, recipe.seed))
        self.splits["test"] = test
        super().__init__(recipe, train, validation, *noise)

    def network(self, classes: int) -> Network:
        return Network(self._backbone(classes=classes))

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for name, split in self.splits.items():
            scores |= accuracies(name, self.traced(backbone)(split.images), split.labels, self.classes)
        return scores

    def scored_on(self) -> str:
        return digest(*(split.fingerprint() for split in self.splits.values()))


def _share_of_each(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask over the same share of every class, and at least one image. It lies within a larger share's."""
    rng, mask = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        mask[rng.permutation(members)[: max(1, round(share * len(members)))]] = True
    return mask
