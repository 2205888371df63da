"""Reads masks, splits and classes from the names of folders, at whatever depth a download puts them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dbt_tf.data.layouts.entries import Entry, Reading, composed, left_out, some
from dbt_tf.data.names import SPLITS, STORAGE_WORDS, is_storage, split_in, splits_named, words
from dbt_tf.utils.errors import InputError

Parts = list[str]  # the components of a file's path

_MAX_LOOSE_SHARE = 0.25  # of the files, which may lie outside the classes' folders
_MAX_SPLIT_DEPTH = 5
_MASK_FOLDER = re.compile(r"(?<![^/])(annotations/)?(masks|trimaps|segmentation[^/]*|ground.?truth)/", re.I)
_MASK_ENDING = re.compile(r"[ _-](mask|segmentation)(_\d)?\.(png|bmp|tiff?|gif)$", re.I)
_SELDOM_A_CLASS = re.compile(r"no.?label|unlabell?ed|unsorted|assets|docs?|notebooks|scripts|src", re.I)
_HOLDS_THE_DATA = re.compile(r"images?|imgs?|audio|data(sets?)?", re.I)
_ADVICE = "If file names give the class, add --label-pattern. If a table does, give that"


class NoClassFolders(InputError):
    """The folders do not clearly give classes. A table still may."""


def in_mask_folder(path: str) -> bool:
    return bool(_MASK_FOLDER.search(path))


def without_masks(paths: Sequence[str]) -> list[str]:
    """Return the paths, less `1_mask.png` beside `1.png`, and `masks/1.png` beside `images/1.jpg`."""
    candidates = {path for path in paths if in_mask_folder(path) or _MASK_ENDING.search(path)}
    if not candidates:
        return list(paths)
    images = {name for path in paths if path not in candidates for name in _names_of_image(path)}
    return [path for path in paths if path not in candidates or images.isdisjoint(_images_of_mask(path))]


def _names_of_image(path: str) -> Iterator[str]:
    """Yield the path without its ending, and again with `*` for each folder such as `images`."""
    parts = path.rpartition(".")[0].split("/")
    yield "/".join(parts)
    for depth, folder in enumerate(parts[:-1]):
        if is_storage(folder):
            yield "/".join([*parts[:depth], "*", *parts[depth + 1 :]])


def _images_of_mask(path: str) -> Iterator[str]:
    """Yield the names that `_names_of_image` may give to the image of this mask."""
    stem = _MASK_ENDING.sub(".png", path).rpartition(".")[0]
    yield stem
    yield _MASK_FOLDER.sub("", stem, count=1)
    yield _MASK_FOLDER.sub("*/", stem, count=1)
    if _MASK_ENDING.search(path):  # then its folder may have any name
        yield re.sub(r"[^/]+/(?=[^/]+$)", "*/", stem)


class SplitFolders:
    """Finds the shallowest folders that are splits. `splits` has the split of each, by its path."""

    def __init__(self, paths: list[str]) -> None:
        folders = [folder.split("/") for folder in {path.rpartition("/")[0] for path in paths} if folder]
        for self.depth in range(1, _MAX_SPLIT_DEPTH + 1):
            siblings: dict[str, dict[str, set[str]]] = defaultdict(dict)  # their subfolders, by parent
            for folder in folders:
                if len(folder) >= self.depth:
                    *above, name = folder[: self.depth]
                    parent = "".join(f"{part}/" for part in above)
                    siblings[parent].setdefault(name, set()).update(folder[self.depth :])
            self.splits = {
                f"{parent}{name}/": split
                for parent, subfolders in sorted(siblings.items())
                for name, split in _splits_among(subfolders).items()
            }
            if self.splits:
                break

    def folder_of(self, path: str) -> str:
        """Return the file's folder, cut off at the depth of the splits."""
        return "/".join(path.split("/")[:-1][: self.depth]) + "/"

    def split_of(self, path: str) -> str:
        return self.splits.get(self.folder_of(path), "")


def _splits_among(subfolders: dict[str, set[str]]) -> dict[str, str]:
    """Return the split of each of these siblings that is one. `train` alone may be a class of vehicles."""
    names = sorted(subfolders)
    splits = splits_named(names)
    if all(map(split_in, names)) and len(set.intersection(*subfolders.values())) > 1:
        splits = {name: split_in(name) or "" for name in names}  # they hold the same classes
    elif {"train"} < set(splits.values()):  # beside `train` and `val`, `test_final` is a split too
        splits = {name: split for name in names if (split := split_in(name))}
    plain = {splits[name] for name in splits if name.lower() in SPLITS}
    # Beside `train`, `train_augmented` is not a second training split.
    splits = {name: x for name, x in splits.items() if name.lower() in SPLITS or x not in plain}
    return splits if {"train"} < set(splits.values()) else {}


def read_tree(root: Path, paths: list[str], folders: SplitFolders) -> Reading:
    """Return the class and split of each of `paths`, which are the images or sounds below `root`."""
    members = defaultdict(list)  # by split folder, or under "" if in none
    for path in paths:
        members[folders.folder_of(path) if folders.split_of(path) else ""].append(path.split("/"))
    train = [folder for folder, split in folders.splits.items() if split == "train"]
    depths = [_class_depth(members[folder], folders.depth, max_loose_share=0.5) for folder in train]
    share_outside, are_on_top = len(members[""]) / len(paths), folders.depth == 1
    if any(depths) and (are_on_top or share_outside <= 0.5):
        if len(train) > 1:
            raise NoClassFolders(
                f"{root}: each of {some(train)} could be the training split. Give the folder that holds the "
                "right one, or move the others away"
            )
        return _by_split(root, members, folders, train[0], depths[0] or 0)
    if train and (are_on_top or len(train) == 1) and share_outside < 0.5:
        raise NoClassFolders(f"{root}: has no folder per class in its training split, {train[0]}. {_ADVICE}")
    reading = _by_class(root, [path.split("/") for path in paths])
    if len(train) > 1:
        reading.entries = [entry._replace(split=folders.split_of(entry.path)) for entry in reading.entries]
        reading.layout += ", each with folders for the splits"
    return reading


def one_class(root: Path, paths: list[str], folders: SplitFolders) -> Reading | None:
    """Return the files as one class, if they lie in one folder, or in one such folder for each split."""
    names = set()
    for parent in {path.rpartition("/")[0] for path in paths}:
        parts = [root.resolve().name, *filter(None, parent.split("/"))]
        if folders.split_of(f"{parent}/"):
            del parts[folders.depth]
        names.add(tuple(parts))
    if len(names) > 1:
        return None
    name = composed(names.pop()[-1])
    note = f"All files are taken as the one class {name!r}. If their names give classes, add --label-pattern."
    return Reading("one folder, as one class", [Entry(folders.split_of(x), name, x) for x in paths], [note])


def are_for_storage(names: Collection[str]) -> bool:
    """Return whether each of these folders has a word for how files are stored, as `images_part_1` has."""
    return all(split_in(name) or not STORAGE_WORDS.isdisjoint(words(name)) for name in names)


def require_no_data_folder(root: Path, tree: Reading) -> None:
    """Refuse a tree whose largest class would be `images/` or the like, beside folders with other names."""
    sizes = Counter(entry.label for entry in tree.entries)
    ((largest, count),) = sizes.most_common(1)
    if _HOLDS_THE_DATA.fullmatch(largest) and not tree.has_splits and not are_for_storage(sizes):
        raise NoClassFolders(
            f"{root}: {largest}/ has {count:,} of the {sizes.total():,} files. If it holds the data, give "
            f"that folder. If it is a class like {min(sizes.keys() - {largest})}/, add --ignore-tables"
        )


def _class_depth(files: list[Parts], depth: int, max_loose_share: float = _MAX_LOOSE_SHARE) -> int | None:
    """Return the first depth from `depth` on with several folders, or None if too many files lie above it."""
    while True:
        nested = [parts for parts in files if _has_folder_at(parts, depth)]
        if len(nested) < (1 - max_loose_share) * len(files):
            return None
        if len({parts[depth] for parts in nested}) > 1:
            return depth
        depth += 1


def _has_folder_at(parts: Parts, depth: int) -> bool:
    return len(parts) > depth + 1


def _by_split(
    root: Path, members: dict[str, list[Parts]], folders: SplitFolders, train: str, depth: int
) -> Reading:
    """Read a tree of splits that hold classes. Those of the folder `train` are at `depth`."""
    reading = _classes_at(root, members[train], depth, "train")
    classes = {entry.label.casefold() for entry in reading.entries}

    def has_known_class(files: list[Parts], level: int) -> bool:
        names = (parts[level] for parts in files if _has_folder_at(parts, level))
        return any(composed(name).casefold() in classes for name in names)

    unlabelled = []
    for folder, split in folders.splits.items():
        if folder == train:
            continue
        files = members[folder]
        levels = range(folders.depth, max(map(len, files)) - 1)
        known_level = next((level for level in levels if has_known_class(files, level)), None)
        level = known_level or _class_depth(files, folders.depth)
        for parts in files:
            if level and _has_folder_at(parts, level):
                reading.entries.append(Entry(split, composed(parts[level]), "/".join(parts)))
            else:
                unlabelled.append("/".join(parts))
    reading.layout = f"a folder per class in each of {some(folders.splits)}"
    reading.notes += left_out(["/".join(parts) for parts in members[""]], "in no split's folder")
    reading.notes += left_out(unlabelled, "in no class's folder")
    return reading


def _by_class(root: Path, files: list[Parts]) -> Reading:
    """Read a tree whose first level with several folders gives the classes."""
    depth = _class_depth(files, 0)
    if depth is None:
        shallowest = min(files, key=len)
        count = sum(len(parts) == len(shallowest) for parts in files)
        raise NoClassFolders(
            f"{root.joinpath(*shallowest[:-1])}: {count:,} of {len(files):,} files, such as "
            f"{shallowest[-1]}, are in no subfolder. Expected a folder for each of several classes. {_ADVICE}"
        )
    reading = _classes_at(root, files, depth)
    nested = [parts for parts in files if _has_folder_at(parts, depth)]
    folder = root.joinpath(*nested[0][:depth])
    names = {entry.label for entry in reading.entries}
    if all(name.lower() in SPLITS for name in names):
        raise NoClassFolders(f"{folder}: has no train/ folder. To use one split alone, give its folder")
    train = [parts for parts in nested if SPLITS.get(parts[depth].lower()) == "train"]
    if train and 2 * sum(_has_folder_at(parts, depth + 1) for parts in train) >= len(train):
        name = train[0][depth]
        raise NoClassFolders(
            f"{folder}: {name}/ could be a split, or a class like {min(names - {name})}/. "
            f"If it is a split, give {folder / name}. If it is a class, add {_flag_for(depth)}"
        )
    return reading


def _classes_at(root: Path, files: list[Parts], depth: int, split: str = "") -> Reading:
    """Label each file with its folder at `depth`, and note what that leaves out."""
    nested = [parts for parts in files if _has_folder_at(parts, depth)]
    parent = nested[0][:depth]
    folder = root.joinpath(*parent)
    subfolders: dict[str, set[str]] = defaultdict(set)  # by class
    for parts in nested:
        subfolders[parts[depth]].update(parts[depth + 1 : -1])

    copy = _nested_copy(subfolders)
    entries = [Entry(split, composed(x[depth]), "/".join(x)) for x in nested if x[depth] != copy]
    loose = ["/".join(parts) for parts in files if not _has_folder_at(parts, depth)]
    copied = ["/".join(parts) for parts in nested if parts[depth] == copy]
    notes = left_out(loose, "in no class's folder")
    notes += left_out(copied, "in a folder that holds the classes again")
    empty = [
        path.name
        for path in sorted(folder.iterdir())
        if path.is_dir() and path.name not in subfolders and path.name[0] not in "._@"
    ]
    if empty:
        notes.append(f"{len(empty):,} folder(s) give no file and so are not classes, such as {empty[0]}.")
    layout = f"a folder per class in {'/'.join(parent)}/" if depth else "a folder per class"
    return Reading(layout, entries, notes, _check_classes(folder, depth, subfolders))


def _nested_copy(subfolders: dict[str, set[str]]) -> str | None:
    """Return the one folder that holds the other classes again, as when an archive holds itself."""
    enough = max(2, len(subfolders) / 2)
    found = [name for name, own in subfolders.items() if len((own - {name}) & subfolders.keys()) >= enough]
    return found[0] if len(found) == 1 else None


def _check_classes(folder: Path, depth: int, subfolders: dict[str, set[str]]) -> list[str]:
    """Return warnings about folders that may not be classes, or raise an error if they hardly can be."""
    warnings = []
    names = sorted(subfolders)
    odd = [
        name for name in names if (is_storage(name) and not split_in(name)) or _SELDOM_A_CLASS.fullmatch(name)
    ]
    if all(map(split_in, names)):
        odd = names
    if odd:
        warnings.append(f"Taken as classes: {some(f'{name}/' for name in odd)}. Move away any that is none.")
    common = sorted(name for name in set.intersection(*subfolders.values()) if not split_in(name))
    if len(common) > 1:
        choice = f"classes could be {some(names, 3)}, or their subfolders {some(common, 3)}"
        if are_for_storage(names):
            raise NoClassFolders(
                f"{folder}: the {choice}. For the former, add {_flag_for(depth)}. For the latter, give one "
                f"folder, such as {folder / names[0]}"
            )
        warnings.append(f"The {choice}. They are the former; {_flag_for(depth + 1)} chooses the latter.")
    return warnings


def _flag_for(depth: int) -> str:
    """Return the flag that takes the folders at this depth as the classes."""
    return f'--label-pattern "^{"[^/]+/" * depth}([^/]+)/"'
