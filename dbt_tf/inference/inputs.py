"""Unlabelled inputs for a finished run: files, folders at any depth, packs and verification files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dbt_tf.data.datasets.faces.pairs import read_bin
from dbt_tf.data.datasets.folders import ImageFiles, list_media
from dbt_tf.data.datasets.screening import screen_images, screen_sounds
from dbt_tf.data.formats.audio import long_sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.names import FORMATS, IMAGE, SOUND, kind_of
from dbt_tf.data.noise.sets import INDEX, open_noise
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


@dataclass(frozen=True)
class Inputs:
    """`rows` are `Images` or `SoundFiles`, without the `unreadable` ones. `marks` are as for `Screened`."""

    source: str
    rows: Any
    unreadable: int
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
    return Inputs(source, screened.rows, len(screened.unreadable), screened.marks)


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
        if kind_of(path.name) not in (kind, None) and not path.is_dir():
            raise InputError(f"{path}: this model takes {kind} files ({FORMATS[kind]})")
    return [file for path in paths for file in (list_media(path, kind) if path.is_dir() else [str(path)])]
