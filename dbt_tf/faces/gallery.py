"""A gallery: whose photos its folder holds, and the one face from each that a run stores."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.folders import list_media
from dbt_tf.data.layouts.entries import composed
from dbt_tf.data.names import IMAGE, SPLITS, shared_depth
from dbt_tf.faces.matching import UNKNOWN
from dbt_tf.runs.measurements import Named, missing, read_gallery
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_signed, is_within
from dbt_tf.utils.progress import say

MAX_PHOTOS = 250_000

_DATE = re.compile(r"(19|20)\d\d(\D.*|[01]\d[0-3]\d.*)?")
_FROM_A_CAMERA = re.compile(r"\d\d?|(img|image|dsc[fn]?|pxl|pic|photo|screenshot)[\W_]*\d.*", re.IGNORECASE)


@dataclass(frozen=True)
class Albums:
    """Each person's photos.

    Args:
        photos: By the person's name, their paths relative to `root`.
        owner: The folder's own name, if the photos may all be of that one person. Only the faces can tell.
        nameless: Whether the names are only dates or a camera's numbers.
    """

    root: Path
    photos: dict[str, list[str]]
    owner: str | None = None
    nameless: bool = False

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.photos.values() for path in paths]

    def as_one(self) -> Albums:
        """Return all the photos as the owner's."""
        return replace(self, photos={str(self.owner): self.paths}, owner=None, nameless=False)


def list_albums(gallery: Path, passed_over: tuple[Path, ...] = ()) -> Albums:
    """List the people to enrol. None may have the name that strangers get."""
    albums = list_with_strangers(gallery, passed_over)
    if UNKNOWN in albums.photos:
        raise InputError(f"{gallery}: has a person called {UNKNOWN}, as strangers are. Rename or move it")
    return albums


def list_with_strangers(gallery: Path, passed_over: tuple[Path, ...] = ()) -> Albums:
    """List a folder that has a folder for each person. A loose photo is a person of its own name."""
    if gallery.is_file():
        if _is_drawing(gallery):
            raise InputError(f"{gallery}: is a drawing from --draw. Give the photo that it was made from")
        return Albums(gallery.parent, {composed(gallery.stem): [gallery.name]})
    within = [path for path in passed_over if is_within(path, gallery)]
    paths = [x for x in list_media(gallery, IMAGE) if not any(is_within(gallery / x, y) for y in within)]
    if len(paths) <= MAX_PHOTOS and (drawings := {x for x in paths if _is_drawing(gallery / x)}):
        say(f"{gallery}: left out {len(drawings):,} drawing(s) from --draw, such as {min(drawings)}")
        paths = [path for path in paths if path not in drawings]
    if not 0 < len(paths) <= MAX_PHOTOS:
        raise InputError(f"{gallery}: has {len(paths):,} photos. A gallery holds from 1 to {MAX_PHOTOS:,}")

    wrappers = paths[0].split("/")[: shared_depth(path.split("/")[:-2] for path in paths)]
    photos = _by_name(paths, len(wrappers))
    if len(photos) == 1:  # as in Ann/holiday/1.jpg
        wrappers, photos = [], _by_name(paths, 0)
    if all(name.lower() in SPLITS for name in photos):
        raise InputError(f"{gallery}: holds splits, not people. Point to the folder of people within it")

    are_loose = all(path.count("/") == len(wrappers) for path in paths)
    nameless = all(_DATE.fullmatch(x) or (are_loose and _FROM_A_CAMERA.fullmatch(x)) for x in photos)
    numbered = sum(any(map(str.isdigit, name)) for name in photos)
    owner = composed(wrappers[0] if wrappers else gallery.resolve().name)
    if len(photos) == 1:
        return Albums(gallery, {owner: paths} if nameless else photos)
    return Albums(gallery, photos, owner if wrappers or 2 * numbered >= len(photos) else None, nameless)


def _is_drawing(file: Path) -> bool:
    return os.access(file, os.R_OK) and is_signed(file)


def _by_name(paths: list[str], depth: int) -> dict[str, list[str]]:
    photos = defaultdict(list)
    for path in paths:
        name, *below = path.split("/")[depth:]
        photos[composed(name if below else Path(name).stem)].append(path)
    return dict(sorted(photos.items()))


class Status(IntEnum):
    """What became of a photo. The first two are enrolled."""

    SURE = 0
    DOUBTFUL = 1  # the person's other photos do not show which face is theirs
    SOMEONE_ELSE = 2
    NO_FACE = 3


@dataclass(frozen=True)
class Gallery:
    """Known people. It holds no embedding of a bystander, or of a face that was left out.

    Args:
        people: Each photo's person.
        files: Each photo's path within the gallery's folder.
        albums: A digest of all the photos of each photo's person, and of the network that embedded them.
        verdicts: Each photo's `Status`.
        landmarks: Five points on each face, as (photos, 5, 2).
        embeddings: Of unit length, or zeros for a photo that is not enrolled.
    """

    people: NDArray[np.str_]
    files: NDArray[np.str_]
    albums: NDArray[np.str_]
    verdicts: NDArray[np.uint8]
    landmarks: NDArray[np.float32]
    embeddings: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.files)

    @classmethod
    def read(cls, path: Path) -> Gallery | None:
        columns = read_gallery(path)
        return None if columns is None else cls(**columns)

    @classmethod
    def of(cls, trained: Trained) -> Gallery:
        """Return the people of a run of the preset `faces`."""
        if trained.gallery is None:
            raise missing(trained.folder.gallery)
        return cls(**trained.gallery)

    @property
    def columns(self) -> Named:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def joined(cls, parts: list[Gallery]) -> Gallery:
        """Return the rows of all the parts, sorted by person and file."""
        whole = cls(*(np.concatenate([getattr(part, x.name) for part in parts]) for x in fields(cls)))
        return whole.select(np.lexsort((whole.files, whole.people)))

    def select(self, rows: np.ndarray) -> Gallery:
        return Gallery(*(getattr(self, field.name)[rows] for field in fields(self)))

    @functools.cached_property
    def enrolled(self) -> Gallery:
        return self.select(self.verdicts <= Status.DOUBTFUL)

    @functools.cached_property
    def names(self) -> NDArray[np.str_]:
        return np.unique(self.people)

    @functools.cached_property
    def numbers(self) -> NDArray[np.intp]:
        """Each photo's person, as a place in `names`."""
        return np.searchsorted(self.names, self.people)
