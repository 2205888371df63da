"""YouTube Faces: `splits.txt` over a folder of Name/video/frame, and the labelled boxes of the raw frames."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.lists import NUMBER, Names, read_rows
from dbt_tf.evaluation.embeddings import FOLDS
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hidden

_BOX_FILES = ".labeled_faces.txt"


@dataclass(frozen=True)
class Videos:
    """Pairs of videos. `frames` are labelled by video, and `pairs[i]` holds two of those labels."""

    frames: Labelled
    pairs: np.ndarray
    same: np.ndarray


def open_frames(root: Path, whole: bool = False) -> ImageFolder:
    """Return the images below `root`. Any files of labelled boxes are listed in `skipped`."""
    return ImageFolder(root, skip=lambda path: path.endswith(_BOX_FILES), whole=whole)


def open_videos(root: Path, splits: Path) -> Videos:
    """Return the pairs of videos. The label is the last column, where `splits_corrected.txt` mends it."""
    rows = list(
        read_rows(splits, r"\d+ \d+ \S+ \S+ [01]( [01])?", "a split, a pair's number, two videos, and 0 or 1")
    )
    numbers = [int(row.cells[0]) for row in rows]
    if numbers != np.arange(1, FOLDS + 1).repeat(len(rows) // FOLDS).tolist():
        raise InputError(
            f"{splits}: its {len(rows):,} pairs are not splits 1 to {FOLDS}, in order and of one size. "
            "Is it whole?"
        )
    folder = open_frames(root, whole=True)
    videos: dict[str, int] = {}
    labels = np.array([videos.setdefault(path.rpartition("/")[0], len(videos)) for path in folder.paths])
    names = Names(videos, root)
    listed = np.array([[names.find(name, row) for name in row.cells[2:4]] for row in rows])
    used, pairs = np.unique(listed, return_inverse=True)
    frames = Labelled(folder, labels).select(np.isin(labels, used))
    return Videos(frames, pairs, np.array([row.cells[-1] == "1" for row in rows]))


def labelled_centres(frames: ImageFolder) -> np.ndarray | None:
    """Return the subject's (x, y) in each frame, or NaN if unlabelled. Without box files, return None."""
    if not (files := [path for path in frames.skipped if not is_hidden(path)]):
        return None
    centres, names = np.full((len(frames), 2), np.nan), Names(frames.paths, frames.root)
    for file in files:
        beside = file[: file.rfind("/") + 1]
        for row in read_rows(
            frames.root / file,
            rf"\S+( {NUMBER}){{5}}( .*)?",
            "a frame, a number, and a box's centre and size",
        ):
            centres[names.find(beside + row.cells[0], row)] = float(row.cells[2]), float(row.cells[3])
    return centres
