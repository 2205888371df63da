"""Finds groups if the user has given no `--group`: recordings, or speakers in names such as 7_theo_12.wav.

The latter are a guess, so they serve only for folds. Those set the score and the gate's threshold, and a
wrong guess takes no file away from the model.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data import splits
from dbt_tf.data.examples import TRAIN, VALIDATION, Examples
from dbt_tf.data.layouts.entries import some

_PARTS = 5  # of a recording, if there are too few to split by
_LEAST_GROUPS = 3
_LEAST_SHARE = 2 / 3  # of the files, whose field must be a name that several classes have
_WORD = re.compile(r"[^\W_]+")
_NO_NAME = re.compile(r"\D*\d+|\d*.|[A-Z\d]+")  # such as 12 or take12, b or 12b, and a camera's IMG


def with_recordings_as_groups(examples: Examples) -> Examples:
    """Return a table of stretches with a group for each recording, or if those are too few, for each part."""
    if examples.groups is not None or examples.spans is None:
        return examples
    recordings = np.array(examples.paths)
    grouped = replace(examples, groups=recordings)
    validated = set(recordings[examples.splits == VALIDATION])
    if both := sorted(validated.intersection(recordings[examples.splits == TRAIN])):
        warning = f"{len(both):,} recording(s) are in both the training and the validation split"
        return grouped.noted(warnings=[f"{warning}, such as {both[0]}, so the score is too kind."])
    if validated:
        return grouped
    if np.mean(splits.folds(grouped, _PARTS) >= 0) > 0.5:
        return grouped.noted(["Each recording is a group, whose stretches stay on one side of the split."])
    warning = (
        "Too few recordings share their classes to be scored on one another, so each is split in time, into "
        f"{_PARTS} groups for each class. The score and the gate hold for more of the same recordings, and "
        "are too kind for a new one. Label each class in several recordings."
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


def found_groupings(examples: Examples, folds: int) -> list[NDArray[np.str_]]:
    """Return each file's group, for each field of the paths that holds groups. The fullest field is first."""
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
        made = set(splits.folds(replace(examples, groups=groups), folds)) - {-1}
        if len(made) >= min(folds, _LEAST_GROUPS):  # which fails if copies join the groups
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
