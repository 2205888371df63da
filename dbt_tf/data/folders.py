"""Folders of image files, with or without a subfolder per class."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.data.formats import first_edition
from dbt_tf.data.formats.image_files import header_problem
from dbt_tf.data.formats.images import Images
from dbt_tf.data.names import ALIGNED, ALIGNED_FORMAT, FORMATS, IMAGE, SOUND, SPLIT_NAMES, kind_of
from dbt_tf.data.screening import MAX_UNREADABLE_SHARE
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import find_files, is_hidden
from dbt_tf.utils.fingerprints import digest, files_digest, with_content
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import read_json


class ImageFiles(Images):
    """`paths` are relative to `root`, or absolute."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        self.root, self.paths = root, paths

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, index: int) -> bytes:
        return (self.root / self.paths[index]).read_bytes()

    def name(self, index: int) -> str:
        return str(self.root / self.paths[index])

    def problem(self, index: int) -> str | None:
        return header_problem(self.root / self.paths[index])

    def fingerprint(self) -> str:
        sizes = np.fromiter(((self.root / path).stat().st_size for path in self.paths), "<i8")
        return with_content(digest("\0".join(self.paths), sizes), lambda: self._content)

    @functools.cached_property
    def _content(self) -> str:
        return files_digest(self.root, self.paths)


class ImageFolder(ImageFiles):
    """The images at any depth below `root`, sorted by path. Reports the files that it leaves out.

    Args:
        skip: Says which paths, relative to `root`, the caller deals with itself. They are kept in `skipped`.
        whole: Refuses an unreadable image or a missing crop: a score on the rest is not the protocol's.
    """

    def __init__(
        self, root: Path, skip: Callable[[str], bool] = lambda _: False, whole: bool = False
    ) -> None:
        candidates, others = find_media(root, IMAGE)
        self.skipped = sorted(skipped := set(filter(skip, candidates + others)))
        candidates, others = (
            [path for path in paths if path not in skipped] for paths in (candidates, others)
        )
        if not candidates:
            raise InputError(f"{root}: {_no_images(others)}")
        if others:
            say(f"{root}: left out {len(others):,} file(s), hidden or not images, such as {others[0]}")

        with warnings.catch_warnings(action="ignore"):  # Pillow's, about sizes that we check ourselves
            problems = {path: problem for path in candidates if (problem := header_problem(root / path))}
        if len(problems) > (0 if whole else MAX_UNREADABLE_SHARE * len(candidates)):
            path, problem = next(iter(problems.items()))
            raise InputError(
                f"{root}: {len(problems):,} of {len(candidates):,} images cannot be read, "
                f"such as {path} ({problem})"
            )
        for number, (path, problem) in enumerate(problems.items(), start=1):
            say(f"{root / path}: left out, {number} of {len(problems)} ({problem})")
        super().__init__(root, [path for path in candidates if path not in problems])
        if (root / ALIGNED).exists():
            self._count_crops(whole)

    def by_subfolder(self) -> tuple[Labelled, list[str]]:
        """Labels each image with the top-level folder that it is in. Also returns those folders' names."""
        if loose := [path for path in self.paths if "/" not in path]:
            raise InputError(
                f"{self.root}: {len(loose):,} image(s), such as {loose[0]}, are in no subfolder and so have "
                "no class. Expected a folder per person or class"
            )
        folders = [path.partition("/")[0] for path in self.paths]
        numbers = {name: number for number, name in enumerate(sorted(set(folders)))}
        if {name.lower() for name in numbers} <= SPLIT_NAMES.keys():
            raise InputError(f"{self.root}: holds splits, not classes. Point to the training folder")
        if len(numbers) < 2:
            raise InputError(
                f"{self.root}: all images are in {folders[0]}, so there is one class. Did you mean "
                f"{self.root / folders[0]}?"
            )
        return Labelled(self, np.array([numbers[name] for name in folders], np.int32)), list(numbers)

    def _count_crops(self, whole: bool) -> None:
        total = read_json(self.root / ALIGNED, ALIGNED_FORMAT, total=int)["total"]
        if len(self) >= total:
            return
        lack = (
            f"{self.root}: has crops for only {len(self):,} of the {total:,} photos given to data_prep.align"
        )
        if whole:
            raise InputError(
                f"{lack}. Run that again with --keep-missed, or delete {ALIGNED} to score the rest"
            )
        say(lack)


def find_media(root: Path, kind: str) -> tuple[list[str], list[str]]:
    """The sorted paths of the visible images or sounds below `root`, and those of all other files."""
    if editions.is_first():
        return find_files(root, lambda path: first_edition.finds(root, path, kind))
    return find_files(root, lambda path: kind_of(path) == kind and not is_hidden(path))


def list_media(folder: Path, kind: str) -> list[str]:
    """The whole paths of a folder's images or sounds. Reports the files that it leaves out."""
    usable, others = find_media(folder, kind)
    if not usable:
        raise InputError(f"{folder}: holds no {kind} files ({FORMATS[kind]}), which this model takes")
    if others:
        say(f"{folder}: left out {len(others):,} file(s), hidden or not {kind} files, such as {others[0]}")
    return [(folder / path).as_posix() for path in usable]


def open_splits(root: Path, test_split: str) -> tuple[Labelled, Labelled, list[str]]:
    """The training and the test images, and the names of the classes, from a folder for each split."""
    splits = {path: SPLIT_NAMES.get(path.name.lower()) for path in sorted(root.iterdir()) if path.is_dir()}
    unused = [path for path, split in splits.items() if split not in (None, "train", test_split)]
    opened = []
    for wanted in ("train", test_split):
        found = [path for path, split in splits.items() if split == wanted]
        if len(found) != 1:
            spellings = " or ".join(f"{name}/" for name, split in SPLIT_NAMES.items() if split == wanted)
            problem = f"--data {root}: expected one folder named {spellings}, and found {len(found)}"
            if unused and wanted == test_split and not found:
                problem += f". To test on {unused[0].name}/, add --set test_split={splits[unused[0]]}"
            raise InputError(problem)
        opened.append(ImageFolder(found[0]).by_subfolder())
    (train, names), (test, test_names) = opened
    if odd := sorted(set(names) ^ set(test_names)):
        raise InputError(f"{root}: the class {odd[0]!r} is in only one of train and {test_split}")
    for path in unused:
        say(f"{path}: not used, as test_split={test_split}")
    return train, test, names


def _no_images(others: list[str]) -> str:
    if audio := sum(kind_of(path) == SOUND for path in others):
        return f"holds {audio:,} audio file(s) and no images, but this model takes images"
    return f"holds no images, only other files such as {others[0]}" if others else "holds no images"
