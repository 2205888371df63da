"""Unlabelled inputs for a finished run: files, folders at any depth, packs and verification files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_tf.data.datasets.faces.pairs import read_bin
from dbt_tf.data.datasets.folders import ImageFiles
from dbt_tf.data.datasets.listing import FORMATS, IMAGE, SOUND, SUFFIXES, kind_of, left_out
from dbt_tf.data.datasets.screening import screen_images, screen_sounds
from dbt_tf.data.formats.audio import long_sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.noise.sets import INDEX, open_noise
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import find_files
from dbt_tf.utils.progress import say


@dataclass(frozen=True)
class Inputs:
    """`rows` are `Images` or `SoundFiles`, without the `unreadable` ones."""

    source: str
    rows: Any
    unreadable: int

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
        screened = screen_sounds(Path(), _files(paths, SOUND), source, tolerant)
        for note in long_sounds(screened.rows, recipe.longest_seconds):
            say(note)
    return Inputs(source, screened.rows, len(screened.unreadable))


def _packed(path: Path) -> Images | None:
    if path.suffix.lower() == ".bin" and path.is_file():
        return read_bin(path).images
    if (path / "train.rec").exists():
        return Pack(path / "train.rec")
    if (path / INDEX).exists():
        return open_noise(path).whole
    return None


def _files(paths: Sequence[Path], kind: str) -> list[str]:
    files, others = [], []
    for path in paths:
        if not path.is_dir():
            if kind_of(path.name) not in (kind, None):
                raise InputError(f"{path}: this model takes {kind} files ({FORMATS[kind]})")
            files.append(str(path))
            continue
        usable, rest = find_files(path, SUFFIXES[kind])
        if not usable:
            raise InputError(f"{path}: holds no {kind} files ({FORMATS[kind]}), which this model takes")
        files += [str(path / name) for name in usable]
        others += [str(path / name) for name in rest]
    for note in left_out(others, f"that are hidden or not of the {kind} formats"):
        say(note)
    return files
