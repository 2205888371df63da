"""What `--noise` takes: a set made by `data_prep.background`, or any folder of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Chain, Images, Subset
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.screening import Screened, screen_images
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import read_json

FORMAT = 1
INDEX = "noise.json"

MOST_SCREENED = 50_000

_KINDS = {"image": ("background", "shards"), "audio": ("silence", "clips")}
_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Noise:
    """Noise to train on, and a little that is held out to score the detector.

    `source_sides` has the side in pixels that each training image had in its photo, or 0 if it was not mined.
    It is None for sound, and for noise that was made from the labelled images and so resampled as they were.
    `notes` and `warnings` are as for `LabelledData`, and `marks` as for `Screened`, if it was screened.
    """

    train: Any
    held_out: Any
    source_sides: np.ndarray | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    marks: np.ndarray | None = None

    @property
    def made(self) -> bool:
        """Whether it was made from the labelled images."""
        return isinstance(self.train, Images) and self.source_sides is None

    @property
    def whole(self) -> Images:
        return Chain([self.train, self.held_out])

    def sample_sides(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For `count` random images: the side that each had in its photo, and its side as stored."""
        assert self.source_sides is not None
        chosen = rng.integers(len(self.train), size=count)
        stored = np.array([min(self.train.decode(index).shape[:2]) for index in chosen])
        return np.where(self.source_sides[chosen] > 0, self.source_sides[chosen], stored), stored


def shard_path(folder: Path, number: int) -> Path:
    return folder / "shards" / f"{number:05d}.rec"


def open_noise(*folders: Path) -> Noise:
    parts, sides = zip(*map(_open_folder, folders), strict=True)
    images = Chain(parts)
    train, held_out = hold_out(*map(len, parts))
    return Noise(Subset(images, train), Subset(images, held_out), np.concatenate(sides)[train])


def screen_noise(folders: Sequence[Path], size: int | None, labelled: np.ndarray) -> Noise:
    """`labelled` has the marks of the user's data. A very large set is left to be read as it is drawn."""
    noise = open_noise(*folders)
    if len(noise.train) > MOST_SCREENED:
        return noise
    assert noise.source_sides is not None
    screened = screen_images(noise.whole, size, f"--noise {folders[0]}")
    refuse_labelled(screened, labelled)
    trained = screened.kept < len(noise.train)
    train, held_out = (screened.rows.select(mask.nonzero()[0]) for mask in (trained, ~trained))
    sides = noise.source_sides[screened.kept[trained]]
    return Noise(train, held_out, sides, screened.notes, screened.warnings(), screened.marks)


def refuse_labelled(noise: Screened[Any], labelled: np.ndarray | None) -> None:
    copies = np.flatnonzero(np.isin(noise.marks, () if labelled is None else labelled))
    if len(copies) and not editions.is_first():
        raise InputError(
            f"--noise: {len(copies):,} file(s), such as {noise.rows.name(copies[0])}, are also in the "
            "labelled data, and would be both real and noise"
        )


def hold_out(*counts: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on, and those held out: each folder's last, as neighbours share a source."""
    held_out = np.concatenate(
        [np.arange(count) >= count - min(int(_HELD_OUT_SHARE * count), _MOST_HELD_OUT) for count in counts]
    )
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def read_index(folder: Path, kind: str) -> dict[str, Any]:
    """The `noise.json` of a finished set of this kind."""
    found = read_json(folder / INDEX, FORMAT, kind=str)["kind"]
    if found != kind:
        raise InputError(f"--noise {folder}: holds {found} noise, but this model takes {kind} noise")
    command, parts = _KINDS[kind]
    index = read_json(folder / INDEX, FORMAT, finished=bool, **{parts: int})
    if not index["finished"]:
        raise InputError(f"--noise {folder}: unfinished. Run its data_prep.{command} command again to resume")
    if not index[parts]:
        raise InputError(f"--noise {folder}: is empty")
    return index


def _open_folder(folder: Path) -> tuple[Images, np.ndarray]:
    if (folder / INDEX).exists():
        shards = [Pack(shard_path(folder, number)) for number in range(read_index(folder, "image")["shards"])]
        return Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(int)
    if (folder / "train.rec").exists():
        raise InputError(
            f"--noise {folder}: is a pack of faces, not of noise. Cut background patches from it with "
            "python -m data_prep.background"
        )
    images = ImageFolder(folder)
    return images, np.zeros(len(images), int)
