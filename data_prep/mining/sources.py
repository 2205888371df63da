"""The photos to mine, what is known about people in each, and the order in which to visit them."""

import enum
from collections import Counter
from fnmatch import fnmatchcase
from itertools import accumulate, permutations
from pathlib import Path

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Chain, Images
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say


class People(enum.StrEnum):
    """What a source is known to show, which decides what a detection means."""

    ALWAYS = "always"  # a face pack: no detection means that MTCNN missed the face
    MAYBE = "maybe"  # every detection is a face
    NEVER = "never"  # every detection is a false positive


class Sources(Chain):
    """A `--no-people` folder may also be, or lie within, an ordinary source. Its photos are visited once."""

    def __init__(self, folders: list[Path], no_people: list[Path], exclude: list[str]) -> None:
        marked = [path.resolve() for path in no_people]
        plain = [path.resolve() for path in folders if path.resolve() not in marked]
        for inner, outer in permutations([*plain, *marked], 2):
            if is_within(inner, outer) and not (inner in marked and outer in plain):
                raise InputError(f"{inner}: is given twice, as it is or lies within {outer}")
        self._exclude = exclude
        self._excluded: Counter[str] = Counter()
        opened = [self._open(path, marked) for path in [*plain, *marked]]
        super().__init__([images for images, _ in opened])
        self.people = [people for _, people in opened]
        for pattern in exclude:
            # A mistyped pattern would let the very faces in that it was meant to keep out.
            if not self._excluded[pattern]:
                raise InputError(f"--exclude {pattern}: matches nothing in the source folders")
            say(f"--exclude {pattern}: left out {self._excluded[pattern]:,} file(s)")

    def fingerprint_with_people(self) -> str:
        return digest(self.fingerprint(), *self.people)

    def people_in(self, index: int) -> People:
        return self.people[self.locate(index)[0]]

    def order(self, seed: int) -> np.ndarray:
        """Return the photos' order. Sources take turns, so a small one is not lost beside a large one."""
        rng = np.random.default_rng(seed)
        turns = np.concatenate([rng.permutation(len(part)) for part in self.parts])
        return np.argsort(turns, kind="stable")

    def _open(self, path: Path, marked: list[Path]) -> tuple[Images, People]:
        if (path / "train.rec").exists():
            if path in marked:
                raise InputError(f"--no-people {path}: is a pack of faces")
            return Pack(path / "train.rec"), People.ALWAYS
        own = tuple(f"{inner.relative_to(path).as_posix()}/" for inner in marked if path in inner.parents)
        photos = ImageFolder(path, skip=lambda name: name.startswith(own) or self._is_excluded(name))
        return photos, People.NEVER if path in marked else People.MAYBE

    def _is_excluded(self, path: str) -> bool:
        parts = path.lower().split("/")
        names = {*parts, *accumulate(parts, lambda above, name: f"{above}/{name}")}
        hits = {p for p in self._exclude if any(fnmatchcase(name, p.lower().strip("/")) for name in names)}
        self._excluded.update(hits)
        return bool(hits)
