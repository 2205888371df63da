"""The table of examples: a row for each file, record or stretch, with its class and its split."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from dbt_tf.utils.fingerprints import digest

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST, UNUSED = range(4)  # the values of `Examples.splits`


class Rows(Protocol):
    """Numbered inputs that can be read in any order: `Images`, `Sounds` or `Arrays`."""

    def __len__(self) -> int: ...

    def name(self, index: int) -> str: ...

    def select(self, indices: np.ndarray) -> Rows: ...

    def fingerprint(self) -> str: ...


R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Labelled(Generic[R]):
    """Some inputs with the numbers of their classes, such as one split of a table."""

    rows: R
    labels: NDArray[np.int32]

    @classmethod
    def numbered(cls, rows: R, keys: np.ndarray) -> Labelled[R]:
        """Number the distinct `keys` from 0, in their sorted order."""
        return cls(rows, np.searchsorted(np.unique(keys), keys).astype(np.int32))

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def select(self, mask: np.ndarray) -> Labelled[R]:
        """Return the rows under `mask`, with the classes that remain numbered anew."""
        return Labelled.numbered(select(self.rows, mask), self.labels[mask])

    def fingerprint(self) -> str:
        return digest(self.rows.fingerprint(), self.labels.astype("<i4"))


@dataclass(frozen=True)
class Examples(Generic[R]):
    """One table for all labelled data. A layout fills it, `reading` checks and splits it, a run stores it.

    Args:
        source: The path that the user gave.
        inputs: The image or sound of each row.
        labels: Each row's place in `class_names`.
        splits: Each row's split: TRAIN, VALIDATION, TEST, or UNUSED for a row that is left out.
        class_names: Empty if the classes are anonymous, as the people of a face run are.
        groups: Each row's speaker, scene or session, which a split keeps together.
        paths: Each row's file, relative to `root` or absolute. None if the rows are records in packs.
        spans: Each row's start and end in seconds, if the rows are stretches of recordings.
        file_hashes: A hash of each file's bytes, or of a sound's samples. None until all have been decoded.
        decoded_hashes: A hash of each row's pixels or first samples, which a copy in another format shares.
        thumbnails: What shows a row's copies at other sizes and qualities. The stored table has none.
        copies: A number for each row, which its copies share. None if they were never sought.
        layout: How the source was understood, in words.
        notes: What was decided on the user's behalf.
        warnings: What a reader of the scores must know.
        background: The folders of noise that the source brings along, relative to `root`.
        blank: The split of each recording whose label file is empty, by its path. It holds no event.
        is_split: Whether the splits are final, and no longer only those that the source gave.
        made_validation: Whether the validation split is ours, and not the source's.
        inventory: Digests of the files that the source and the noise held when the table was made.
        noise_files: For a run that has begun, the files that it took from each folder of noise.
    """

    source: Path
    inputs: R
    labels: NDArray[np.int32]
    splits: NDArray[np.uint8]
    class_names: list[str] = field(default_factory=list)
    groups: NDArray[np.str_] | None = None
    paths: list[str] | None = None
    spans: NDArray[np.float64] | None = None
    file_hashes: NDArray[np.str_] | None = None
    decoded_hashes: NDArray[np.uint64] | None = None
    thumbnails: NDArray[np.uint8] | None = None
    copies: NDArray[np.intp] | None = None
    layout: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    background: list[str] = field(default_factory=list)
    blank: dict[str, int] = field(default_factory=dict)
    is_split: bool = False
    made_validation: bool = False
    inventory: list[str] | None = None
    noise_files: list[list[str]] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def root(self) -> Path:
        return root_of(self.source)

    @functools.cached_property
    def parts(self) -> dict[str, Labelled[R]]:
        """The splits that have any row, by name. Anonymous classes are numbered within each."""
        parts = {}
        for number, name in enumerate(SPLITS):
            mask = self.splits == number
            if mask.all():  # spares a large pack the copies
                parts[name] = Labelled(self.inputs, self.labels)
            elif mask.any() and self.class_names:
                parts[name] = Labelled(select(self.inputs, mask), self.labels[mask])
            elif mask.any():
                parts[name] = Labelled(self.inputs, self.labels).select(mask)
        return parts

    @property
    def train(self) -> Labelled[R]:
        return self.parts["train"]

    @property
    def validation(self) -> Labelled[R] | None:
        return self.parts.get("validation")

    @property
    def background_folders(self) -> list[Path]:
        return [self.root / name for name in self.background]

    def blank_recordings(self, split: int) -> list[str]:
        return [path for path, own in self.blank.items() if own == split]

    def count(self, split: int) -> int:
        return int(np.count_nonzero(self.splits == split))

    @property
    def unreadable(self) -> int:
        """How many files could not be decoded. Any other unused file of a user's is a copy."""
        return 0 if self.file_hashes is None else int(np.count_nonzero(self.file_hashes == ""))

    def moved(self, rows: np.ndarray, split: int) -> Self:
        """Return the table with some rows, given by a mask or by their numbers, in another split."""
        splits = self.splits.copy()
        splits[rows] = split
        return replace(self, splits=splits)

    def noted(self, notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> Self:
        return replace(self, notes=[*self.notes, *notes], warnings=[*self.warnings, *warnings])


def root_of(source: Path) -> Path:
    """Return the folder to which the paths of a source are relative."""
    return source if source.is_dir() else source.parent


def select(rows: R, mask: np.ndarray) -> R:
    """Return the rows under `mask`."""
    return rows.select(np.flatnonzero(mask))  # type: ignore[return-value]


def places_in_class(sorted_labels: np.ndarray) -> NDArray[np.intp]:
    """Return how many rows of the same class come before each row."""
    return np.arange(len(sorted_labels)) - np.searchsorted(sorted_labels, sorted_labels)


def numbered_names(names: Sequence[str]) -> tuple[NDArray[np.int32], list[str]]:
    """Return each name's place among the sorted distinct names, and those names."""
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return np.array([places[name] for name in names], np.int32), list(places)
