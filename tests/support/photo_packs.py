"""Packs of JPEGs, cut from the two photos that come with scikit-learn. Their labels mean nothing."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images

from dbt_tf.data.formats.images import encode
from dbt_tf.data.formats.recordio import write_pack
from dbt_tf.data.noise import sets
from dbt_tf.utils.storage import write_json

_CLASSES = 10
_SHARDS = 100


def crops(count: int, side: int) -> Iterator[bytes]:
    photos, rng = load_sample_images().images, np.random.default_rng(count)
    for number in range(count):
        photo = photos[number % 2]
        top, left = rng.integers(np.subtract(photo.shape[:2], side))
        yield encode(photo[top : top + side, left : left + side], ".jpg")


def write_faces(folder: Path, count: int, side: int) -> Path:
    folder.mkdir()
    write_pack(folder / "train.rec", ((n % _CLASSES, image) for n, image in enumerate(crops(count, side))))
    return folder


def write_noise(folder: Path, count: int, side: int) -> Path:
    """Write a noise set in many shards, as a large one has."""
    images, shards = list(crops(count, side)), min(_SHARDS, count)
    sets.shard_path(folder, 0).parent.mkdir(parents=True)
    for number in range(shards):
        write_pack(sets.shard_path(folder, number), ((side, image) for image in images[number::shards]))
    write_json(folder / sets.INDEX, sets.FORMAT, {"kind": "image", "finished": True, "shards": shards})
    return folder
