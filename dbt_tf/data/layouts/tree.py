"""Reads splits and classes from the names of folders, at whatever depth a download puts them."""

import re
from collections import defaultdict
from pathlib import Path

from dbt_tf.data.layouts.entries import Entry, Reading, composed, left_out, some
from dbt_tf.data.names import CONTAINERS, SPLITS, split_in, words
from dbt_tf.utils.errors import InputError

Parts = list[str]

_MOST_LOOSE = 0.25
_DEEPEST_SPLIT = 5
_NO_CLASS = re.compile(r"no.?label|unlabell?ed|unsorted", re.IGNORECASE)
_OTHERWISE = "If file names give the class, add --label-pattern. If a table does, give that"


class SplitFolders:
    """The shallowest folders that are splits, as `train` and `val` or `seg_train` and `seg_test` are."""

    def __init__(self, paths: list[str]) -> None:
        folders = [folder.split("/") for folder in {path.rpartition("/")[0] for path in paths}]
        self.splits: dict[str, str] = {}
        for depth in range(_DEEPEST_SPLIT):
            siblings: dict[str, set[str]] = defaultdict(set)
            for folder in folders:
                siblings["".join(f"{x}/" for x in folder[:depth])].update(
                    filter(None, folder[depth : depth + 1])
                )
            self.depth = depth + 1
            self.splits = {
                f"{parent}{name}/": split
                for parent, names in sorted(siblings.items())
                for name, split in _splits_among(names).items()
            }
            if self.splits:
                break

    def folder_of(self, path: str) -> str:
        return "/".join(path.split("/")[:-1][: self.depth]) + "/"

    def split_of(self, path: str) -> str:
        return self.splits.get(self.folder_of(path), "")


def read_tree(root: Path, paths: list[str], folders: SplitFolders) -> Reading:
    """`paths` are those of the images or sounds below `root`."""
    members = defaultdict(list)
    for path in paths:
        members[folders.folder_of(path) if folders.split_of(path) else ""].append(path.split("/"))
    train = [folder for folder, split in folders.splits.items() if split == "train"]
    depths = [_class_depth(members[folder], folders.depth, most_loose=0.5) for folder in train]
    if any(depths) and 2 * len(members[""]) <= len(paths) * (1 + (folders.depth == 1)):
        if len(train) > 1:
            raise InputError(
                f"{root}: each of {some(train)} could be the training split. Give the folder that holds the "
                "right one, or move the others away"
            )
        return _by_split(root, members, folders, train[0], depths[0] or 0)
    rows = [path.split("/") for path in paths]
    if train and (folders.depth == 1 or len(train) == 1) and len(members[""]) < len(paths) / 2:
        raise InputError(f"{root}: has no folder per class in its training split, {train[0]}. {_OTHERWISE}")
    reading = _by_class(root, rows)
    if len(train) > 1:
        reading.entries = [x._replace(split=folders.split_of(x.path)) for x in reading.entries]
        reading.layout += ", each with folders for the splits"
    return reading


def are_containers(names: set[str]) -> bool:
    """Whether folders are named for how their files are stored, and so are unlikely to be classes."""
    return all(split_in(name) or not CONTAINERS.isdisjoint(words(name)) for name in names)


def _splits_among(names: set[str]) -> dict[str, str]:
    """A split has company: `train` alone may be a class of vehicles, and so may `bullet_train`."""
    exact = {name: SPLITS[name.lower()] for name in sorted(names) if name.lower() in SPLITS}
    others = {x: split for x in sorted(names) if (split := split_in(x)) and split not in exact.values()}
    for found, least in ((exact | others, len(names) / 2), (exact, 0)):
        if {"train"} < set(found.values()) and len(found) >= least:
            return found
    return {}


def _class_depth(rows: list[Parts], depth: int, most_loose: float = _MOST_LOOSE) -> int | None:
    """That of the first folders, from `depth` on, that have company. None if the files lie loose before."""
    while len(below := [row for row in rows if len(row) > depth + 1]) >= (1 - most_loose) * len(rows):
        if len({row[depth] for row in below}) > 1:
            return depth
        depth += 1
    return None


def _by_split(
    root: Path, members: dict[str, list[Parts]], folders: SplitFolders, train: str, depth: int
) -> Reading:
    reading = _classes_at(root, members[train], depth)
    classes, unlabelled = {entry.label.casefold() for entry in reading.entries}, []
    for folder, split in folders.splits.items():
        if folder == train:
            continue
        rows = members[folder]
        levels = range(folders.depth, max(map(len, rows)) - 1)
        known = (
            n for n in levels if any(composed(x[n]).casefold() in classes for x in rows if len(x) > n + 1)
        )
        at = next(known, None) or _class_depth(rows, folders.depth)
        for row in rows:
            if at and len(row) > at + 1:
                reading.entries.append(Entry(split, composed(row[at]), "/".join(row)))
            else:
                unlabelled.append("/".join(row))
    reading.layout = f"a folder per class in each of {some(folders.splits)}"
    reading.entries = [entry._replace(split=entry.split or "train") for entry in reading.entries]
    reading.notes += left_out(["/".join(row) for row in members[""]], "in no split's folder")
    reading.notes += left_out(unlabelled, "in no class's folder")
    return reading


def _by_class(root: Path, rows: list[Parts]) -> Reading:
    if (depth := _class_depth(rows, 0)) is None:
        shallowest = min(rows, key=len)
        count = sum(len(row) == len(shallowest) for row in rows)
        raise InputError(
            f"{root.joinpath(*shallowest[:-1])}: {count:,} of {len(rows):,} files, such as {shallowest[-1]}, "
            f"are in no subfolder. Expected a folder for each of several classes. {_OTHERWISE}"
        )
    reading = _classes_at(root, rows, depth)
    below = [row for row in rows if len(row) > depth + 1]
    folder, names = root.joinpath(*below[0][:depth]), {entry.label for entry in reading.entries}
    if all(name.lower() in SPLITS for name in names):
        raise InputError(f"{folder}: has no train/ folder. To use one split alone, give its folder")
    train = [row for row in below if SPLITS.get(row[depth].lower()) == "train"]
    if train and 2 * sum(len(row) > depth + 2 for row in train) >= len(train):
        name = train[0][depth]
        raise InputError(
            f"{folder}: {name}/ could be a split, or a class like {min(names - {name})}/. "
            f"If it is a split, pass {folder / name}; if a class, rename it"
        )
    return reading


def _classes_at(root: Path, rows: list[Parts], depth: int) -> Reading:
    below = [row for row in rows if len(row) > depth + 1]
    folder, inner = root.joinpath(*below[0][:depth]), defaultdict(set)
    for row in below:
        inner[row[depth]].update(row[depth + 1 : -1])
    again = {
        name for name, own in inner.items() if len(own & inner.keys() - {name}) >= max(2, len(inner) / 2)
    }
    again = again if len(again) == 1 else set()  # as when an archive holds itself once more
    entries = [Entry("", composed(row[depth]), "/".join(row)) for row in below if row[depth] not in again]
    notes = left_out(["/".join(row) for row in rows if len(row) <= depth + 1], "in no class's folder")
    notes += left_out(
        ["/".join(x) for x in below if x[depth] in again], "in a folder that holds the classes again"
    )
    empty = [
        x.name
        for x in sorted(folder.iterdir())
        if x.is_dir() and x.name not in inner and x.name[0] not in "._@"
    ]
    notes += [
        f"{len(empty):,} folder(s) give no file and so are not classes, such as {x}." for x in empty[:1]
    ]
    reading = Reading(
        "a folder per class" + f" in {'/'.join(below[0][:depth])}/" * bool(depth), entries, notes
    )

    reading.warnings += [
        f"The folder {name}/ is taken as a class. If it is none, move it away."
        for name in sorted(inner)
        if CONTAINERS.issuperset(words(name) or "?") or _NO_CLASS.fullmatch(name)
    ][:1]
    if len(common := sorted(x for x in set.intersection(*inner.values()) if not split_in(x))) > 1:
        doubt = f"classes could be {some(sorted(inner), 3)}, or their subfolders {some(common, 3)}"
        if are_containers(set(inner)):
            raise InputError(
                f"{folder}: the {doubt}. For the latter, give one folder, such as {folder / min(inner)}. "
                "Otherwise add --label-pattern"
            )
        reading.warnings.append(f"The {doubt}. They are the former; --label-pattern can choose the latter.")
    return reading
