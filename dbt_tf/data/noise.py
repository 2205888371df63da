"""What `--noise` takes: a set made by `data_prep.background`, or any folder of images."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.images import Chain, Images, Subset
from dbt_tf.data.recordio import Pack
from dbt_tf.errors import InputError
from dbt_tf.files import read_json

FORMAT = 1
INDEX = "noise.json"

_KINDS = {"image": ("background", "shards"), "audio": ("silence", "clips")}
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
        shards = [Pack(shard_path(folder, number)) for number in range(read_index(folder, "image")["shards"])]
        images, sides = Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(int)
    elif (folder / "train.rec").exists():
        raise InputError(
            f"--noise {folder}: is a pack of faces, not of noise. Cut background patches from it with "
            "python -m data_prep.background"
        )
    else:
        images, sides = ImageFolder(folder), None
    train, held_out = (Subset(images, indices) for indices in hold_out(len(images)))
    return Noise(train, held_out, sides)


def hold_out(count: int) -> list[np.ndarray]:
    """The indices to train on, and those held out: the last, as examples from one source are neighbours."""
    return np.split(np.arange(count), [count - min(int(_HELD_OUT_SHARE * count), _MOST_HELD_OUT)])


def read_index(folder: Path, kind: str) -> dict[str, Any]:
    """The `noise.json` of a finished set of this kind."""
    found = read_json(folder / INDEX, FORMAT, ("kind",))["kind"]
    if found != kind:
        raise InputError(f"--noise {folder}: holds {found} noise, but this model takes {kind} noise")
    command, parts = _KINDS[kind]
    index = read_json(folder / INDEX, FORMAT, ("finished", parts))
    if not index["finished"]:
        raise InputError(f"--noise {folder}: unfinished. Run its data_prep.{command} command again to resume")
    if not index[parts]:
        raise InputError(f"--noise {folder}: is empty")
    return index
