"""Image classification: cross-entropy over classes, scored by accuracy."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dbt_tf.data.folders import open_splits
from dbt_tf.data.images import Images, Labelled, digest
from dbt_tf.data.names import is_tfds
from dbt_tf.data.noise import Noise, open_noise
from dbt_tf.data.tfds import open_tfds
from dbt_tf.errors import InputError
from dbt_tf.tasks.images import ImageTask
from dbt_tf.tasks.task import Network
from dbt_tf.training.recipe import ClassificationRecipe, ImageRecipe


class ImageClassifier(ImageTask):
    """`splits` has `train`, and any of `validation` and `test`."""

    def __init__(
        self, recipe: ImageRecipe, splits: dict[str, Labelled], names: list[str], noise: Noise | None
    ) -> None:
        self.splits = {name: split for name, split in splits.items() if name != "train"}
        self.class_names = names
        validation = splits["validation"].images if "validation" in splits else None
        super().__init__(recipe, splits["train"], validation, noise)

    def network(self, classes: int) -> Network:
        return Network(self._backbone(classes=classes))

    def labelled_splits(self) -> dict[str, tuple[Images, np.ndarray]]:
        return {name: (split.images, split.labels) for name, split in self.splits.items()}

    def scored_on(self) -> str:
        return digest(*(split.fingerprint() for split in self.splits.values()))


class ClassificationTask(ImageClassifier):
    """`data` is a set of tensorflow-datasets, or holds a folder per split with a folder per class in each."""

    def __init__(self, recipe: ClassificationRecipe, data: Path, *noise: Path) -> None:
        train, test, names = (open_tfds if is_tfds(data) else open_splits)(data, recipe.test_split)
        splits: dict[str, Labelled] = {}
        if recipe.validation_share:
            held_out = _share_of_each(train.labels, recipe.validation_share, seed=0)  # whatever the run's
            if emptied := np.setdiff1d(train.labels, train.labels[~held_out]).tolist():
                raise InputError(
                    f"validation_share={recipe.validation_share}: leaves the class {names[emptied[0]]!r} no "
                    "image to train on"
                )
            train, splits["validation"] = train.select(~held_out), train.select(held_out)
        if recipe.fraction < 1:
            train = train.select(_share_of_each(train.labels, recipe.fraction, recipe.seed))
        splits |= {"train": train, "test": test}
        super().__init__(recipe, splits, names, open_noise(*noise) if recipe.uses_noise else None)


def _share_of_each(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask over the same share of every class, and at least one image. It lies within a larger share's."""
    rng, mask = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        mask[rng.permutation(members)[: max(1, round(share * len(members)))]] = True
    return mask
