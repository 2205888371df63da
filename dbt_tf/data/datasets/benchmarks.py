"""A published image set, such as CIFAR or ImageNet, with its own test split."""

from pathlib import Path

import numpy as np

from dbt_tf.data.examples import LabelledData
from dbt_tf.data.folders import open_splits
from dbt_tf.data.names import is_tfds
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.errors import InputError


def open_benchmark(path: Path, settings: ClassificationRecipe) -> LabelledData:
    """`path` is a set of tensorflow-datasets, or holds a folder per split with a folder per class in each."""
    if is_tfds(path):
        from dbt_tf.data.formats.tfrecords import open_tfds  # folders need no TensorFlow

        train, test, names = open_tfds(path, settings.test_split)
    else:
        train, test, names = open_splits(path, settings.test_split)
    validation = {}
    if share := settings.validation_share:
        held_out = _share_of_each(train.labels, share, seed=0)  # whatever the run's
        if emptied := np.setdiff1d(train.labels, train.labels[~held_out]).tolist():
            raise InputError(
                f"validation_share={share}: leaves the class {names[emptied[0]]!r} no image to train on"
            )
        train, validation["validation"] = train.select(~held_out), train.select(held_out)
    if settings.fraction < 1:
        train = train.select(_share_of_each(train.labels, settings.fraction, settings.seed))
    return LabelledData({"train": train, **validation, "test": test}, names)


def _share_of_each(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask over the same share of every class, and at least one image. It lies within a larger share's."""
    rng, mask = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        mask[rng.permutation(members)[: max(1, round(share * len(members)))]] = True
    return mask
