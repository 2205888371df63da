"""What `--noise` takes: a set made by `data_prep.background`, or any folder of images."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.images import Chain, Images, Subset
from dbt_tf.data.recordio import Pack
from dbt_tf.errors import InputError
from dbt_tf.files import read_json

FORMAT = 1
INDEX = "noise.json"

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Noise:
    """Noise to train on, and a little that is held out to score the detector.

    `source_sides` has, for a mined set, the side in pixels that each patch had in its photo.
    """

    train: Images
    held_out: Images
    source_sides: np.ndarray | None

    def sample_sides(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For `count` random images: the side that each had in its photo, and its side as stored."""
        chosen = rng.integers(len(self.train), size=count)
        stored = np.array([min(self.train.decode(index).shape[:2]) for index in chosen])
        return stored if self.source_sides is None else self.source_sides[chosen], stored


def shard_path(folder: Path, number: int) -> Path:
    return folder / "shards" / f"{number:05d}.rec"


def open_noise(folder: Path) -> Noise:
    images: Images
    if (folder / INDEX).exists():
        shards = _shards(folder)
        images, sides = Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(int)
    elif (folder / "train.rec").exists():
        raise InputError(
            f"--noise {folder}: is a pack of faces, not of noise. Cut background patches from it with "
            "python -m data_prep.background"
        )
    else:
        images, sides = ImageFolder(folder), None
    # The last ones, because patches of one photo are neighbours.
    kept = len(images) - min(int(_HELD_OUT_SHARE * len(images)), _MOST_HELD_OUT)
    return Noise(Subset(images, np.arange(kept)), Subset(images, np.arange(kept, len(images))), sides)


def _shards(folder: Path) -> list[Pack]:
    index = read_json(folder / INDEX, FORMAT, ("kind", "finished", "shards"))
    if index["kind"] != "image":
        raise InputError(f"--noise {folder}: holds {index['kind']} noise, but this model takes images")
    if not index["finished"]:
        raise InputError(
            f"--noise {folder}: unfinished. Run its data_prep.background command again to resume"
        )
    if not index["shards"]:
        raise InputError(f"--noise {folder}: holds no patches")
    return [Pack(shard_path(folder, number)) for number in range(index["shards"])]
