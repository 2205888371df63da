"""Unlabelled inputs for a finished run: files, folders at any depth, packs and verification files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dbt_tf.data.faces.pairs import read_bin
from dbt_tf.data.folders import ImageFiles, list_media
from dbt_tf.data.formats.audio import FULL_SCALE, Clips, Sounds, long_sounds
from dbt_tf.data.formats.images import Images, Pixels
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.names import FORMATS, IMAGE, MAX_PIXELS, SOUND, kind_of
from dbt_tf.data.noise.sets import INDEX, open_noise
from dbt_tf.data.screening import screen_images, screen_sounds
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

_MOST_CHANNELS = 8  # a shorter row is a sample of each channel, and no sound
_LOUDEST = 2  # a decoder may overshoot


@dataclass(frozen=True)
class Inputs:
    """`rows` are images or sounds, without the unreadable ones. The other fields are as for `Screened`."""

    source: str
    rows: Any
    unreadable: list[str]
    marks: np.ndarray

    def select(self, indices: np.ndarray) -> Self:
        return replace(self, rows=self.rows.select(indices), marks=self.marks[indices])

    def __str__(self) -> str:
        return f"{self.source} ({len(self.rows):,} inputs)"


def open_inputs(paths: Sequence[Path], recipe: Recipe, tolerant: bool = False) -> Inputs:
    """In the order given, and within a folder, by path. If `tolerant`, one readable file is enough."""
    if not isinstance(recipe, ImageRecipe | SpeakerRecipe):
        raise InputError("this run takes neither images nor sound")
    source = str(paths[0]) + (" and so on" if len(paths) > 1 else "")
    if isinstance(recipe, ImageRecipe):
        images = (len(paths) == 1 and _packed(paths[0])) or ImageFiles(Path(), _files(paths, IMAGE))
        screened: Any = screen_images(images, recipe.cached_size, source, tolerant)
    else:
        screened = screen_sounds(Path(), _files(paths, SOUND), source, tolerant, recipe.longest_seconds)
        for note in long_sounds(screened.rows, recipe.longest_seconds):
            say(note)
    for note in screened.notes:
        say(note)
    return Inputs(source, screened.rows, screened.unreadable, screened.marks)


def open_arrays(arrays: Any, recipe: Recipe) -> Images | Sounds:
    """One image or sound, or several in a list or along a first axis."""
    is_image = isinstance(recipe, ImageRecipe)
    single = isinstance(arrays, np.ndarray) and arrays.ndim <= (3 if is_image else 1)
    rows = [np.asarray(row) for row in ([arrays] if single else arrays)]
    for number, row in enumerate(rows):
        if is_image:
            fits = row.dtype == np.uint8 and row.shape[2:] == (3,) and 0 < row.size <= 3 * MAX_PIXELS
            expected = "uint8 RGB of shape (height, width, 3)"
        else:
            fits = row.dtype.kind == "f" and row.ndim == 1 and len(row) > _MOST_CHANNELS
            fits, expected = fits and np.abs(row).max() <= _LOUDEST, "mono floats from -1 to 1, at 16 kHz"
        if not fits:
            raise InputError(f"array {number}: has {row.dtype} of shape {row.shape}. Expected {expected}")
    return (
        Pixels(rows) if is_image else Clips([np.float32(FULL_SCALE) * row.astype(np.float32) for row in rows])
    )


def _packed(path: Path) -> Images | None:
    if path.suffix.lower() == ".bin" and path.is_file():
        return read_bin(path).images
    if (path / "train.rec").exists():
        return Pack(path / "train.rec")
    if (path / INDEX).exists():
        return open_noise(path).whole
    return None


def _files(paths: Sequence[Path], kind: str) -> list[str]:
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if kind_of(path.name) not in (kind, None) and not path.is_dir():
            raise InputError(f"{path}: this model takes {kind} files ({FORMATS[kind]})")
    return [file for path in paths for file in (list_media(path, kind) if path.is_dir() else [str(path)])]
