"""Whose photos a gallery's folder holds, as far as their paths tell. No file is opened."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from dbt_tf.data.folders import list_media
from dbt_tf.data.layouts.entries import composed
from dbt_tf.data.names import IMAGE, SPLITS, shared_depth
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within

UNKNOWN = "unknown"  # what a stranger is called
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

    def as_one(self) -> "Albums":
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
        return Albums(gallery.parent, {composed(gallery.stem): [gallery.name]})
    within = [path for path in passed_over if is_within(path, gallery)]
    paths = [x for x in list_media(gallery, IMAGE) if not any(is_within(gallery / x, y) for y in within)]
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


def _by_name(paths: list[str], depth: int) -> dict[str, list[str]]:
    photos = defaultdict(list)
    for path in paths:
        name, *below = path.split("/")[depth:]
        photos[composed(name if below else Path(name).stem)].append(path)
    return dict(sorted(photos.items()))
