"""Lists an image set of tensorflow-datasets."""

from pathlib import Path

import numpy as np

from dbt_tf.data.formats.images import Chain
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.entries import Listing
from dbt_tf.data.names import SPLITS
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError


def list_tfds(data: Path, choices: Choices) -> Listing:
    choices.refuse(f"{data} has neither paths nor tables")
    start_tensorflow()
    from dbt_tf.data.formats.tfrecords import describe_tfds, open_split

    found, names = describe_tfds(data)
    parts, splits, labels, notes = [], [], [], []
    for name, split in found.items():
        if name not in SPLITS:
            notes.append(f"Left out the split {name}, of {split.num_examples:,} images.")
            continue
        opened = open_split(split, data)
        known = np.flatnonzero((opened.labels >= 0) & (opened.labels < len(names)))
        if lacking := len(opened.labels) - len(known):
            notes.append(f"Left out {lacking:,} image(s) of the split {name} that have no class.")
        parts.append(opened.rows.select(known))
        splits += [SPLITS[name]] * len(known)
        labels += [names[label] for label in opened.labels[known]]
    if not labels:
        raise InputError(f"{data}: none of its images has a class")
    return Listing(
        data, Chain(parts), np.array(splits), np.array(labels, object), "a set of tensorflow-datasets", notes
    )
