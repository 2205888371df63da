"""Lists a tree of `[split/]class/.../file`, below whatever folders all its files share."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from dbt_tf.data.datasets.listing import (
    FORMATS,
    SPLITS,
    Entry,
    Listing,
    composed,
    kind_of,
    left_out,
    main_kind,
)
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hidden, is_within, walk

_MOST_LOOSE = 0.25


def list_tree(root: Path, passed_over: Sequence[Path] = ()) -> Listing:
    """`passed_over` are folders that hold no classes even if they lie within `root`, such as the noise."""
    if (root / "train.rec").exists():
        raise InputError(f"{root}: is a pack of faces. Train on it with python -m experiments.face_ms1mv2")
    inner = [x.resolve().relative_to(root.resolve()) for x in passed_over if is_within(x, root)]
    prefixes = tuple(f"{folder.as_posix()}/" for folder in inner)
    paths = sorted(path for path in walk(root) if not path.startswith(prefixes))
    if not (media := [path for path in paths if kind_of(path) and not is_hidden(path)]):
        rest = f", only other files such as {paths[0]}" if paths else ""
        raise InputError(f"{root}: holds no images ({FORMATS['image']}) or sound ({FORMATS['sound']}){rest}")
    kind = main_kind(media, root)
    usable = [path for path in media if kind_of(path) == kind]
    others = sorted(set(paths) - set(usable), key=lambda path: (is_hidden(path), path))
    notes = left_out(others, f"that are hidden or not of the {kind} formats ({FORMATS[kind]})")

    rows = [path.split("/") for path in usable]
    depth = _shared_depth(rows)
    shared = "".join(f"{name}/" for name in rows[0][:depth])
    if _has_splits(root / shared, [row[depth:] for row in rows]):
        entries, more = _by_split(rows, depth)
    else:
        entries, more = _by_class(root / shared, rows, depth)
    return Listing.of_files(root, root, entries, notes + more + _empty_classes(root, entries, depth))


def _shared_depth(rows: list[list[str]]) -> int:
    levels = zip(*(row[:-1] for row in rows), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _has_splits(folder: Path, rows: list[list[str]]) -> bool:
    """A folder named `train` may also be a class, as in a set of vehicles."""
    tops = {row[0] for row in rows if len(row) > 1}
    train = [row for row in rows if len(row) > 1 and SPLITS.get(row[0].lower()) == "train"]
    if not train or 2 * sum(len(row) > 2 for row in train) < len(train):
        if len(tops) > 1 and all(name.lower() in SPLITS for name in tops):
            problem = "has no folder per class in its training split" if train else "has no train/ folder"
            raise InputError(f"{folder}: {problem}. If a CSV gives the classes, pass that instead")
        return False
    strangers = sorted(name for name in tops if name.lower() not in SPLITS)
    if strangers and len(tops) - len(strangers) == 1:
        raise InputError(
            f"{folder}: {train[0][0]}/ could be a split, or a class like {strangers[0]}/. "
            f"If it is a split, pass {folder / train[0][0]}; if a class, rename it"
        )
    return True


def _by_split(rows: list[list[str]], depth: int) -> tuple[list[Entry], list[str]]:
    entries, outside, unlabelled = [], [], []
    for row in rows:
        if (split := SPLITS.get(row[depth].lower())) is None:
            outside.append("/".join(row))
        elif len(row) < depth + 3:
            unlabelled.append("/".join(row))
        else:
            entries.append(Entry(split, composed(row[depth + 1]), "/".join(row)))
    return entries, left_out(outside, "in no split's folder") + left_out(unlabelled, "in no class's folder")


def _by_class(folder: Path, rows: list[list[str]], depth: int) -> tuple[list[Entry], list[str]]:
    loose = ["/".join(row) for row in rows if len(row) == depth + 1]
    if len(loose) > _MOST_LOOSE * len(rows):
        raise InputError(
            f"{folder}: {len(loose):,} of {len(rows):,} files, such as {Path(loose[0]).name}, are in no "
            "subfolder. Expected a folder for each of several classes, or a CSV of paths and labels"
        )
    entries = [Entry("train", composed(row[depth]), "/".join(row)) for row in rows if len(row) > depth + 1]
    notes = left_out(loose, "in no class's folder")
    subfolders = defaultdict(set)
    for row in rows:
        if len(row) > depth + 2:
            subfolders[row[depth]].add(row[depth + 1])
    if len(subfolders) > 1 and len(common := sorted(set.intersection(*subfolders.values()))) > 1:
        first, second = sorted(subfolders)[:2]
        notes.append(
            f"The classes are {first}, {second} and so on, though each has the subfolders {common[0]} and "
            f"{common[1]}. If those are the classes, name the folders above them train, val and test."
        )
    return entries, notes


def _empty_classes(root: Path, entries: list[Entry], depth: int) -> list[str]:
    """Notes the folders beside the training classes that give no file."""
    train = [entry.path.split("/") for entry in entries if entry.split == "train"]
    depth += all(row[depth].lower() in SPLITS for row in train)
    used = {row[depth] for row in train}
    beside = (path for path in root.joinpath(*train[0][:depth]).iterdir() if path.is_dir())
    empty = sorted(path.name for path in beside if path.name not in used and path.name[0] not in "._")
    return (
        [f"{len(empty):,} folder(s) give no file and so are not classes, such as {empty[0]}."]
        if empty
        else []
    )
