"""Numbers the classes of a user's data, and sets a validation split aside if it has none."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.examples import Labelled, LabelledData
from dbt_tf.data.layouts.entries import Listing, some, whole
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest

_MOST_NAMED = 30


@dataclass(frozen=True, kw_only=True)
class OwnData(LabelledData):
    """`marks` are those of each split's files. `noise` is as for `Listing`."""

    marks: dict[str, np.ndarray]
    unreadable: int
    noise: tuple[Path, ...]

    @property
    def all_marks(self) -> np.ndarray:
        return np.concatenate(list(self.marks.values()))

    def training_marks(self) -> np.ndarray:
        return self.marks["train"]

    def more_counts(self) -> dict[str, int]:
        test = self.splits.get("test")
        return {"test_examples": len(test.labels) if test else 0, "unreadable_files": self.unreadable}


def split_up(listing: Listing, image_size: int | None, validation_share: float) -> OwnData:
    """The split depends on the files' content, or their groups: not on the seed, their names or order."""
    if (given := "validation" in listing.splits) and validation_share:
        raise InputError(
            f"validation_share={validation_share}: {listing.path} has a validation split of its own"
        )
    _class_names(listing, listing.splits, listing.labels)  # a wrong layout is refused before the long read
    crossing = _groups_across_splits(listing)
    screened = listing.screen(image_size)
    kept = listing.select(screened.kept)
    splits, names = kept.splits.astype(object), _class_names(listing, kept.splits, kept.labels)
    labels = number(kept.labels, names)
    notes, warnings = listing.notes + screened.notes, [*screened.warnings(), *listing.warnings, *crossing]
    warnings += _namesakes(kept)
    if lost := sorted(set(listing.labels[listing.splits == "train"]) - set(names)):
        warnings.append(f"{len(lost):,} class(es) have no readable file and are left out, such as {lost[0]}.")

    if validation_share:
        aside, note = _validation(kept, labels, np.array(screened.digests), validation_share)
        splits[aside] = "validation"
        notes.append(note)
    if (given or validation_share) and len(lacking := np.setdiff1d(labels, labels[splits == "validation"])):
        warnings.append(f"{len(lacking):,} class(es) have no validation file, such as {names[lacking[0]]}.")
    warnings += _copies(screened.rows, splits, labels, screened.marks)

    places = {x: at for x in ("train", "validation", "test") if len(at := np.flatnonzero(splits == x))}
    sizes = ", ".join(f"{len(at):,} {name}" for name, at in places.items())
    return OwnData(
        {name: Labelled(screened.rows.select(at), labels[at]) for name, at in places.items()},
        names,
        "",
        [f"Layout: {listing.layout}.", _census(names, labels), f"Splits: {sizes}.", *notes],
        warnings,
        marks={name: screened.marks[at] for name, at in places.items()},
        unreadable=len(screened.unreadable),
        noise=listing.noise,
    )


def number(labels: np.ndarray, names: list[str]) -> np.ndarray:
    """Each label's place among `names`, or -1. Letter case, spaces and zeros count only if they must."""

    def folded(name: str) -> str:
        return " ".join(whole(name).casefold().split())

    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[folded(name)].append(place)
    exact = {name: place for place, name in enumerate(names)}
    loose = {name: places[0] for name, places in alike.items() if len(places) == 1}
    return np.array([exact.get(label, loose.get(folded(label), -1)) for label in labels], np.int32)


def _class_names(listing: Listing, splits: np.ndarray, labels: np.ndarray) -> list[str]:
    names = sorted(set(labels[splits == "train"]))
    if len(names) < 2:
        found = f"only the class {names[0]!r}" if names else "nothing"
        raise InputError(f"{listing.path}: has {found} to train on. Expected two classes or more")
    if len(unknown := np.flatnonzero(number(labels, names) < 0)):
        label, split = labels[unknown[0]], splits[unknown[0]]
        raise InputError(f"{listing.path}: the class {label!r} has {split} files, but none to train on")
    return names


def _census(names: list[str], labels: np.ndarray) -> str:
    counts = np.bincount(labels)
    order = np.arange(len(names)) if len(names) <= _MOST_NAMED else np.argsort(-counts, kind="stable")
    named = [f"{names[label]} ({counts[label]:,})" for label in order]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED // 2 : -_MOST_NAMED // 2] = ["..."]
    return f"{len(names):,} classes: {', '.join(named)}."


def _groups_across_splits(listing: Listing) -> list[str]:
    """A given test split is only reported, so a group in it gets a warning."""
    if listing.groups is None:
        return []
    members = {name: set(listing.groups[listing.splits == name]) for name in ("train", "validation", "test")}
    if both := sorted(members["train"] & members["validation"]):
        raise InputError(
            f"--group: {listing.path} has a validation split of its own, and {len(both):,} group(s) are in "
            f"both that and the training split, such as {both[0]}. Give the data without its splits"
        )
    both = sorted(members["train"] & members["test"])
    return [
        f"{len(both):,} group(s) are in both the training and the test split, such as {x}." for x in both[:1]
    ]


def _namesakes(listing: Listing) -> list[str]:
    """A download may hold everything twice, as in WAV and in MP3, which no hash shows."""
    paths, first = getattr(listing.files, "paths", ()), dict[tuple[str, str], str]()
    pairs = (
        (first.setdefault((x, Path(path).stem), path), path)
        for x, path in zip(listing.labels, paths, strict=False)
    )
    twins = [pair for pair in pairs if Path(pair[0]).suffix != Path(pair[1]).suffix]
    if listing.groups is not None or 3 * len(twins) <= len(paths):
        return []
    return [
        f"{len(twins):,} file(s) have a namesake in another format, such as {' and '.join(twins[0])}. If "
        "they are copies, keep one format, or the score is too kind."
    ]


def _validation(
    listing: Listing, labels: np.ndarray, digests: np.ndarray, share: float
) -> tuple[np.ndarray, str]:
    """A mask, and a note on it."""
    train = listing.splits == "train"
    if listing.groups is None:
        aside, problem = _set_aside(train, labels, digests, share), "no class has two different files"
        how = (
            f"about {100 * share:.3g}% of each class. If several files share a speaker, scene or recording, "
            "the score is too kind: add --group"
        )
    else:
        chosen = _groups_aside(listing.groups[train], labels[train], share)
        aside = train & np.array([group in chosen for group in listing.groups])
        problem = "each --group holds all the files of some class"
        how = f"{len(chosen):,} of {len(set(listing.groups[train])):,} groups ({some(sorted(chosen))})"
    if not aside.any():
        raise InputError(f"{listing.path}: {problem}, so none is left to validate on")
    return aside, f"Set {aside.sum():,} files aside for validation, the same for every seed: {how}."


def _groups_aside(groups: np.ndarray, labels: np.ndarray, share: float) -> set[str]:
    """In the order of a hash, takes each group that brings the classes nearer to their share."""
    members: dict[str, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups, labels.tolist(), strict=True):
        members[group][label] += 1
    sizes = np.bincount(labels)
    taken, chosen = np.zeros(len(sizes)), set()
    for group in sorted(members, key=digest):
        at, counts = np.array(list(members[group].items())).T
        before, after = taken[at] / sizes[at], (taken[at] + counts) / sizes[at]
        nearer = np.abs(after - share).sum() < np.abs(before - share).sum()
        if after.max() < 1 and (nearer or not before.any()):
            taken[at] += counts
            chosen.add(group)
    return chosen


def _set_aside(train: np.ndarray, labels: np.ndarray, digests: np.ndarray, share: float) -> np.ndarray:
    """A mask. A hash orders each class at random, and keeps the copies of a file on one side."""
    members = defaultdict(set)
    for label, content in zip(labels[train].tolist(), digests[train].tolist(), strict=True):
        members[label].add(content)
    chosen: set[str] = set()
    for distinct in members.values():
        chosen.update(sorted(distinct)[: min(max(1, round(share * len(distinct))), len(distinct) - 1)])
    for distinct in members.values():
        if distinct <= chosen:  # through copies in other classes
            chosen.remove(max(distinct))
    return train & np.array([content in chosen for content in digests.tolist()])


def _copies(rows: Any, splits: np.ndarray, labels: np.ndarray, marks: np.ndarray) -> list[str]:
    """Warns of the same pixels or samples in two splits or two classes."""
    first: dict[int, int] = {}
    twins = [(first.setdefault(mark, place), place) for place, mark in enumerate(marks.tolist())]
    warnings = []
    for values, problem in ((splits, "split, which flatters the scores"), (labels, "class")):
        if pairs := [(one, other) for one, other in twins if values[one] != values[other]]:
            one, other = map(rows.name, pairs[0])
            warnings.append(f"{len(pairs):,} file(s) have a copy in another {problem}: {one} is {other}.")
    return warnings
