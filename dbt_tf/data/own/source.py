"""What `dbt-tf train` takes, as one list of rows with a class and a split each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dbt_tf.data.folders import ImageFiles
from dbt_tf.data.images import Chain, Images, decode
from dbt_tf.data.names import is_tfds
from dbt_tf.data.own.listing import IMAGE, SPLITS, Listing
from dbt_tf.data.own.table import list_table
from dbt_tf.data.own.tree import list_tree
from dbt_tf.data.screening import Screened, screen_images, screen_sounds
from dbt_tf.errors import InputError

_MEASURED = 25


@dataclass(frozen=True)
class Source:
    """`files` are images, or the listing of sounds."""

    path: Path
    files: Images | Listing
    splits: np.ndarray
    labels: np.ndarray
    notes: list[str]

    @property
    def is_sound(self) -> bool:
        return isinstance(self.files, Listing)

    def select(self, indices: np.ndarray) -> Source:
        if isinstance(self.files, Images):
            files: Images | Listing = self.files.select(indices)
        else:
            files = replace(self.files, entries=[self.files.entries[index] for index in indices])
        return Source(self.path, files, self.splits[indices], self.labels[indices], self.notes)

    def typical_side(self) -> int:
        """The median of the shorter side, over some of the images."""
        images = self.files
        assert isinstance(images, Images)
        spread = np.unique(np.linspace(0, len(images) - 1, _MEASURED).astype(int))
        decoded = (decode(images.read(index)) for index in spread if not images.problem(index))
        sides = sorted(min(pixels.shape[:2]) for pixels in decoded if pixels is not None)
        return sides[len(sides) // 2] if sides else 0

    def screen(self, image_size: int | None) -> Screened:
        if isinstance(self.files, Images):
            return screen_images(self.files, image_size, self.path)
        return screen_sounds(self.files.root, [entry.path for entry in self.files.entries], self.path)


def open_source(data: Path, passed_over: Sequence[Path] = ()) -> Source:
    """Only a set of tensorflow-datasets needs TensorFlow."""
    if is_tfds(data):
        return _from_tfds(data)
    listing = list_tree(data, passed_over) if data.is_dir() else list_table(data)
    splits, labels, paths = zip(*listing.entries, strict=True)
    files = ImageFiles(listing.root, list(paths)) if listing.kind == IMAGE else listing
    return Source(data, files, np.array(splits), np.array(labels, object), listing.notes)


def _from_tfds(data: Path) -> Source:
    from dbt_tf.data.tfds import describe_tfds, open_split

    found, names = describe_tfds(data)
    parts, splits, labels, notes = [], [], [], []
    for name, split in found.items():
        if name not in SPLITS:
            notes.append(f"Left out the split {name}, of {split.num_examples:,} images.")
            continue
        opened = open_split(split, data)
        known = np.flatnonzero((opened.labels >= 0) & (opened.labels < len(names)))
        if lacking := len(opened.labels) - len(known):
            notes.append(f"Left out {lacking:,} image(s) of the split {name} that have no class.")
        parts.append(opened.images.select(known))
        splits += [SPLITS[name]] * len(known)
        labels += [names[label] for label in opened.labels[known]]
    if not labels:
        raise InputError(f"{data}: none of its images has a class")
    return Source(data, Chain(parts), np.array(splits), np.array(labels, object), notes)
