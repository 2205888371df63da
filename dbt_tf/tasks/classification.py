"""Image classification: cross-entropy over classes, scored by accuracy."""

from __future__ import annotations

from pathlib import Path

import keras
import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.images import Labelled
from dbt_tf.errors import InputError
from dbt_tf.reporting.statistics import Score, share
from dbt_tf.tasks.task import Network, Task
from dbt_tf.training.recipe import Recipe


class ClassificationTask(Task):
    """`data` holds `train/` and `test/`, each with a folder per class."""

    def __init__(self, recipe: Recipe, data: Path, noise: Path | None) -> None:
        train, names = ImageFolder(data / "train").by_subfolder()
        test, test_names = ImageFolder(data / "test").by_subfolder()
        if odd := sorted(set(names) ^ set(test_names)):
            raise InputError(f"{data}: the class {odd[0]!r} is in only one of train and test")
        self.splits: dict[str, Labelled] = {}
        validation = None
        if recipe.validation_share:
            held_out = _hold_out(train.labels, names, recipe.validation_share)
            train, self.splits["validation"] = train.select(~held_out), train.select(held_out)
            validation = self.splits["validation"].images
        self.splits["test"] = test
        super().__init__(recipe, train, validation, noise)

    def network(self, classes: int) -> Network:
        return Network(self._backbone(classes=classes))

    def classification_loss(self) -> keras.Loss:
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        scores = {}
        for name, split in self.splits.items():
            logits = self.apply(backbone, split.images)[:, : self.classes]  # without a background class
            scores[f"{name}/top1_accuracy"] = share(logits.argmax(axis=1) == split.labels)
        return scores


def _hold_out(labels: np.ndarray, names: list[str], fraction: float) -> np.ndarray:
    """A mask over the same fraction of every class. The run's seed has no say in it."""
    rng, mask = np.random.default_rng(0), np.zeros(len(labels), bool)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    for name, members in zip(names, by_class, strict=True):
        count = max(1, round(fraction * len(members)))
        if count >= len(members):
            raise InputError(f"validation_share={fraction}: leaves the class {name!r} no image to train on")
        mask[rng.permutation(members)[:count]] = True
    return mask
