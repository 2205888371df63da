"""Chooses the training rows to set aside, in whole groups if there are any. Nothing depends on a run's seed.

Without `--group`, the groups are found: recordings, or speakers in names such as 7_theo_12.wav.

A word at one place in the paths makes groups if it has three values or more, which recur across the classes,
and none has over half of the files. Numbers, counters such as `take2`, single letters and capitals such as
`IMG` never count. If several words qualify, the run takes the one that gives the lowest score.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.copies import linked
from dbt_tf.data.examples import TRAIN, UNUSED, VALIDATION, Examples
from dbt_tf.data.layouts.entries import some
from dbt_tf.utils.environment import muted

Mask = NDArray[np.bool_]  # over all rows of the table

_PARTS = 5  # of a recording, if there are too few to split by
_LEAST_GROUPS = 3
_LEAST_SHARE = 2 / 3  # of the files, whose field must be a name that several classes have
_WORD = re.compile(r"[^\W_]+")
_NO_NAME = re.compile(r"\D*\d+|\d*.|[A-Z\d]+")  # such as 12 or take12, b or 12b, and a camera's IMG


def units(examples: Examples) -> NDArray[np.intp]:
    """Return for each row the number of the set that must stay together: its copies, and its group.

    The numbers have gaps. They rise with the groups' names, or without groups with the files' hashes.
    """
    keys = examples.file_hashes if examples.groups is None else examples.groups
    assert keys is not None
    distinct, numbers = np.unique(keys, return_inverse=True)
    if examples.copies is None:
        return numbers
    used = examples.splits != UNUSED
    _, first, sets = np.unique(examples.copies[used], return_index=True, return_inverse=True)
    pairs = np.column_stack([numbers[used], numbers[used][first][sets]])
    return linked(len(distinct), pairs)[numbers]


def by_content(examples: Examples, share: float) -> Mask:
    """Choose `share` of each class, in the order of the files' hashes. A file and its copies count as one.

    A class with two different files always has one on each side.
    """
    train, unit_of = examples.splits == TRAIN, units(examples)
    members = defaultdict(set)
    for label, unit in zip(examples.labels[train].tolist(), unit_of[train].tolist(), strict=True):
        members[label].add(unit)
    chosen: set[int] = set()
    for distinct in members.values():
        count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
        chosen.update(sorted(distinct)[:count])
    for distinct in members.values():
        if distinct <= chosen:  # through copies in other classes
            chosen.remove(max(distinct))
    return train & np.isin(unit_of, list(chosen))


def by_group(examples: Examples, share: float) -> Mask:
    """Choose whole groups that hold about `share` of each class, but never all of one.

    Groups that share a copy count as one.
    """
    train = np.flatnonzero(examples.splits == TRAIN)
    labels = examples.labels[train]
    sizes = np.bincount(labels)
    # About ten folds, some of which make up the share. One fold will not do, as groups differ in size.
    fold_of = folds(examples, round(math.ceil(10 * share) / share))
    parts = [np.flatnonzero(fold_of == number) for number in np.unique(fold_of[fold_of >= 0])]

    def error(rows: np.ndarray) -> float:
        """Return how far the classes are from `share`. A class without any row counts as far off."""
        shares = np.bincount(labels[rows], minlength=len(sizes)) / sizes
        return math.inf if shares.max() == 1 else np.abs(shares - share).sum() + np.sum(shares == 0)

    held_out = np.zeros(0, int)
    for _ in parts:  # add the fold that helps most, while any does
        held_out = min([held_out, *(np.union1d(held_out, fold) for fold in parts)], key=error)
    chosen = np.zeros(len(examples), bool)
    chosen[train[held_out]] = True
    return chosen


def folds(examples: Examples, count: int) -> NDArray[np.int_]:
    """Return each training row's fold, of up to `count`. It is -1 for a row that its class cannot spare."""
    from sklearn.model_selection import StratifiedGroupKFold

    train = examples.splits == TRAIN
    labels, together = examples.labels[train], units(examples)[train]
    units_in_class = np.bincount([label for label, _ in set(zip(labels, together, strict=True))])
    found = np.full(len(labels), -1)
    if units_in_class.max() < 2:
        return found
    count = min(count, len(set(together)), np.bincount(labels).max())
    with muted("sklearn"):  # that a rare class cannot be in every fold
        for number, (_, rows) in enumerate(StratifiedGroupKFold(count).split(labels, labels, together)):
            found[rows] = number
    for label in np.argsort(units_in_class, kind="stable"):  # first the classes that have no choice
        if len(set(found[labels == label])) == 1:  # no fold may take a whole class
            found[together == together[labels == label][0]] = -1
    return found


def with_recordings_as_groups(examples: Examples) -> Examples:
    """Return a table of stretches with a group for each recording, or if those are too few, for each part."""
    if examples.groups is not None or examples.spans is None:
        return examples
    recordings = np.array(examples.paths)
    grouped = replace(examples, groups=recordings)
    validated = set(recordings[examples.splits == VALIDATION])
    if both := sorted(validated.intersection(recordings[examples.splits == TRAIN])):
        warning = f"{len(both):,} recording(s) are in both the training and the validation split"
        return grouped.noted(warnings=[f"{warning}, such as {both[0]}, so the score is too high."])
    if validated:
        return grouped
    if np.mean(folds(grouped, _PARTS) >= 0) > 0.5:
        return grouped.noted(["Each recording is a group, whose stretches stay on one side of the split."])
    warning = (
        "Too few recordings share their classes to be scored on one another, so each is split in time, into "
        f"{_PARTS} groups for each class. The score and the gate hold for more of the same recordings, and "
        "are too high for a new one. Label each class in several recordings."
    )
    return replace(examples, groups=_parts_in_time(examples, recordings)).noted(warnings=[warning])


def _parts_in_time(examples: Examples, recordings: np.ndarray) -> np.ndarray:
    """Return the name of each row's run of neighbours in its class. Stretches that overlap share one."""
    assert examples.spans is not None
    members = defaultdict(list)
    for row in np.argsort(examples.spans[:, 0], kind="stable"):
        members[recordings[row], examples.labels[row]].append(row)
    names = np.empty(len(examples), object)
    for (recording, label), rows in members.items():
        starts, ends = examples.spans[rows].T
        events = np.cumsum([0, *(starts[1:] >= np.maximum.accumulate(ends)[:-1])])
        parts = events * _PARTS // (events[-1] + 1)
        names[rows] = [f"{recording} {examples.class_names[label]} {part + 1}" for part in parts]
    return names.astype(str)


def found_groupings(examples: Examples, count: int) -> list[NDArray[np.str_]]:
    """Return each file's group, for each field of the paths that holds groups. The fullest field is first.

    These are a guess, so they serve only for folds. Those set the score and the gate's threshold, and a
    wrong guess takes no file away from the model.
    """
    if examples.groups is not None or examples.paths is None:
        return []
    train = examples.splits == TRAIN
    labels = examples.labels[train].tolist()
    fields = [(_share_in_groups(words[train].tolist(), labels), words) for words in _fields(examples.paths)]
    found: list[NDArray[np.str_]] = []
    for share, words in sorted(fields, key=lambda field: -field[0]):
        groups = np.char.lower(words)
        is_known = any(np.mean(groups == other) > 0.5 for other in found)  # as counted from the other end
        if share < _LEAST_SHARE or is_known:
            continue
        made = set(folds(replace(examples, groups=groups), count)) - {-1}
        if len(made) >= min(count, _LEAST_GROUPS):  # which fails if copies join the groups
            found.append(groups)
    return found


def with_found_groups(examples: Examples, groups: np.ndarray, others: Sequence[np.ndarray] = ()) -> Examples:
    """Return the table with these groups, and a note that also names any `others` that it could have had."""
    names, *other_names = (np.unique(x[examples.splits == TRAIN]).tolist() for x in (groups, *others))
    note = f"Found {len(names):,} groups in the files' names: {some(names)}."
    for alternative in other_names:
        note += f" The names also hold {some(alternative)}, which as groups give no lower score."
    note += (
        " The score and the gate are for a new such group. --group chooses others, and --group '.*' takes "
        "each file by itself."
    )
    return replace(examples, groups=groups).noted([note])


def _fields(paths: list[str]) -> list[np.ndarray]:
    """Return the words at each place, counted from the start of the name, and from the end of the path."""
    bare = [PurePath(path).with_suffix("") for path in paths]
    forwards = zip(*(_WORD.findall(path.name) for path in bare), strict=False)
    backwards = zip(*(_WORD.findall(str(path))[::-1] for path in bare), strict=False)
    return [np.array(words) for words in (*forwards, *backwards)]


def _share_in_groups(words: list[str], labels: list[int]) -> float:
    """Return the share of words that are names, and recur in another class. It is 0 if one name dominates."""
    classes = Counter(word for word, _ in set(zip(words, labels, strict=True)))
    sizes = Counter(word for word in words if classes[word] > 1 and not _NO_NAME.fullmatch(word))
    if len(sizes) < _LEAST_GROUPS or max(sizes.values()) > len(words) / 2:
        return 0
    return sizes.total() / len(words)
