"""What `--noise` takes: a set made by `data_prep.background`, or any folder of images."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic

import numpy as np

from dbt_tf.data.examples import R
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Chain, ImageFiles, Images, Subset
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.screening import Screened, screen_images
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import read_json

FORMAT = 1
INDEX = "noise.json"

MOST_SCREENED = 50_000

_KINDS = {"image": ("background", "shards"), "audio": ("silence", "clips")}
_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Noise(Generic[R]):
    """Noise to train on, and a little that is held out to score the detector.

    Args:
        source_sides: The side in pixels that each training image had in its photo, or 0 if it was not mined.
            None for sound, and for noise that was made from the labelled images, and so resampled alike.
        notes: What was decided on the user's behalf.
        warnings: What a reader of the scores must know.
        decoded_hashes: As in `Examples`, if every file was decoded.
        files: The files that each folder gave, relative to it. A set of mined patches gives none.
        is_generated: Whether it is sound that was computed, and not recorded.
        neighbours: For noise between stretches, the nearest training row in the recording of each training
            piece, or -1 if it has none.
    """

    train: R
    held_out: R
    source_sides: np.ndarray | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    decoded_hashes: np.ndarray | None = None
    files: list[list[str]] = field(default_factory=list)
    is_generated: bool = False
    neighbours: np.ndarray | None = None

    @property
    def made(self) -> bool:
        """Whether the noise was generated, or made from the labelled images."""
        return self.is_generated or (isinstance(self.train, Images) and self.source_sides is None)

    @property
    def whole(self: "Noise[Images]") -> Images:
        return Chain([self.train, self.held_out])


def shard_path(folder: Path, number: int) -> Path:
    return folder / "shards" / f"{number:05d}.rec"


def open_noise(*folders: Path, files: list[list[str]] | None = None) -> Noise[Images]:
    """Return the images of some folders. A run that has begun gives the `files` that it began with."""
    parts, sides = [], []
    for number, folder in enumerate(folders):
        images, source_sides = _open_folder(folder, files[number] if files else None)
        parts.append(images)
        sides.append(source_sides)
    train, held_out = hold_out(*map(len, parts))
    return Noise(
        Subset(Chain(parts), train),
        Subset(Chain(parts), held_out),
        np.concatenate(sides)[train],
        files=[part.paths if isinstance(part, ImageFiles) else [] for part in parts],
    )


def screen_noise(
    noise: Noise[Images], size: int | None, source: Path, labelled: np.ndarray | None, white: int = 0
) -> Noise[Images]:
    """Decode every image, and leave the unreadable ones out. A very large set is read only as it is drawn.

    Args:
        labelled: The decoded hashes of the labelled inputs, of which the noise must hold no copy.
        white: The recipe's.
    """
    if len(noise.train) > MOST_SCREENED:
        return replace(noise, train=noise.train.with_white(white), held_out=noise.held_out.with_white(white))
    assert noise.source_sides is not None
    screened = screen_images(noise.whole.with_white(white), size, f"--noise {source}")
    refuse_labelled(screened, labelled)
    trained = screened.kept < len(noise.train)
    return Noise(
        screened.listed.select(screened.kept[trained]),
        screened.listed.select(screened.kept[~trained]),
        noise.source_sides[screened.kept[trained]],
        screened.notes,
        screened.warnings(),
        screened.decoded_hashes,
        noise.files,
    )


def refuse_labelled(noise: Screened, labelled: np.ndarray | None) -> None:
    """Refuse noise that holds a copy of a labelled input. `labelled` has those inputs' decoded hashes."""
    copies = np.flatnonzero(np.isin(noise.decoded_hashes, () if labelled is None else labelled))
    if len(copies):
        raise InputError(
            f"--noise: {len(copies):,} file(s), such as {noise.rows.name(copies[0])}, are also in the "
            "labelled data, and would be both real and noise"
        )


def hold_out(*counts: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the training indices and the held-out ones: each folder's last, as neighbours are alike."""
    held_out = np.concatenate(
        [np.arange(count) >= count - min(int(_HELD_OUT_SHARE * count), _MOST_HELD_OUT) for count in counts]
    )
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def read_index(folder: Path, kind: str) -> int:
    """Return how many shards or clips a set's `noise.json` counts. An unfinished set is refused."""
    found = read_json(folder / INDEX, FORMAT, kind=str)["kind"]
    if found != kind:
        raise InputError(f"--noise {folder}: holds {found} noise, but this model takes {kind} noise")
    command, parts = _KINDS[kind]
    index = read_json(folder / INDEX, FORMAT, finished=bool, **{parts: int})
    if not index["finished"]:
        raise InputError(f"--noise {folder}: unfinished. Run its data_prep.{command} command again to resume")
    if not index[parts]:
        raise InputError(f"--noise {folder}: is empty")
    return index[parts]


def _open_folder(folder: Path, paths: list[str] | None) -> tuple[Images, np.ndarray]:
    """Return a folder's images, and the side that each had in its photo."""
    if (folder / INDEX).exists():
        shards = [Pack(shard_path(folder, number)) for number in range(read_index(folder, "image"))]
        return Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(int)
    if (folder / "train.rec").exists():
        raise InputError(
            f"--noise {folder}: is a pack of faces, not of noise. Cut background patches from it with "
            "python -m data_prep.background"
        )
    images = ImageFiles(folder, paths) if paths else ImageFolder(folder)
    return images, np.zeros(len(images), int)
