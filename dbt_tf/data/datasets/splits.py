"""Numbers the classes of a user's data, and sets a validation split aside if it has none."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbt_tf.data.datasets.labelled import Labelled, LabelledData
from dbt_tf.data.datasets.listing import Listing
from dbt_tf.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class OwnData(LabelledData):
    """`digests` are those of all its readable files."""

    digests: frozenset[str]
    unreadable: int

    def more_counts(self) -> dict[str, int]:
        test = self.splits.get("test")
        return {"test_examples": len(test.labels) if test else 0, "unreadable_files": self.unreadable}


def split_up(listing: Listing, image_size: int | None, validation_share: float) -> OwnData:
    """The split depends on the files' content alone: not on the seed, their names or their order."""
    if (given := "validation" in listing.splits) and validation_share:
        raise InputError(
            f"validation_share={validation_share}: {listing.path} has a validation split of its own"
        )
    _class_names(listing, listing.splits, listing.labels)  # a wrong layout is refused before the long read
    screened = listing.screen(image_size)
    splits, digests = listing.splits[screened.kept].astype(object), np.array(screened.digests)
    names = _class_names(listing, splits, listing.labels[screened.kept])
    labels = number(listing.labels[screened.kept], names)
    notes, warnings = list(listing.notes), screened.warnings()
    if lost := sorted(set(listing.labels[listing.splits == "train"]) - set(names)):
        warnings.append(f"{len(lost):,} class(es) have no readable file and are left out, such as {lost[0]}.")

    if validation_share:
        splits[_set_aside(splits == "train", labels, digests, validation_share)] = "validation"
        if not (count := int(np.sum(splits == "validation"))):
            raise InputError(
                f"{listing.path}: no class has two different files, so none is left to validate on"
            )
        notes.append(
            f"Set {count:,} files aside for validation: about {100 * validation_share:.3g}% of each class, "
            "and the same for every seed. If several files come from one scene or recording, the score is "
            "too kind: give a val/ folder."
        )
    if (given or validation_share) and len(lacking := np.setdiff1d(labels, labels[splits == "validation"])):
        warnings.append(f"{len(lacking):,} class(es) have no validation file, such as {names[lacking[0]]}.")
    warnings += _copies(screened.rows, splits, labels, digests)

    places = {name: np.flatnonzero(splits == name) for name in ("train", "validation", "test")}
    chosen = {name: Labelled(screened.rows.select(at), labels[at]) for name, at in places.items() if len(at)}
    return OwnData(
        chosen,
        names,
        "",
        notes,
        warnings,
        digests=frozenset(screened.digests),
        unreadable=len(screened.unreadable),
    )


def number(labels: np.ndarray, names: list[str]) -> np.ndarray:
    """Each label's place among `names`, in any letter case that leaves no doubt; or -1."""
    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[name.casefold()].append(place)
    exact = {name: place for place, name in enumerate(names)}
    loose = {name: places[0] for name, places in alike.items() if len(places) == 1}
    return np.array([exact.get(label, loose.get(label.casefold(), -1)) for label in labels], np.int32)


def _class_names(listing: Listing, splits: np.ndarray, labels: np.ndarray) -> list[str]:
    names = sorted(set(labels[splits == "train"]))
    if len(names) < 2:
        found = f"only the class {names[0]!r}" if names else "nothing"
        raise InputError(f"{listing.path}: has {found} to train on. Expected two classes or more")
    if len(unknown := np.flatnonzero(number(labels, names) < 0)):
        label, split = labels[unknown[0]], splits[unknown[0]]
        raise InputError(f"{listing.path}: the class {label!r} has {split} files, but none to train on")
    return names


def _set_aside(train: np.ndarray, labels: np.ndarray, digests: np.ndarray, share: float) -> np.ndarray:
    """A mask. A hash orders each class at random, and keeps the copies of a file on one side."""
    members = defaultdict(set)
    for label, digest in zip(labels[train].tolist(), digests[train].tolist(), strict=True):
        members[label].add(digest)
    chosen: set[str] = set()
    for distinct in members.values():
        chosen.update(sorted(distinct)[: min(max(1, round(share * len(distinct))), len(distinct) - 1)])
    for distinct in members.values():
        if distinct <= chosen:  # through copies in other classes
            chosen.remove(max(distinct))
    return train & np.array([digest in chosen for digest in digests.tolist()])


def _copies(rows: Any, splits: np.ndarray, labels: np.ndarray, digests: np.ndarray) -> list[str]:
    """Warns of identical files in two splits or two classes."""
    first: dict[str, int] = {}
    twins = [(first.setdefault(digest, place), place) for place, digest in enumerate(digests.tolist())]
    warnings = []
    for values, problem in ((splits, "split, which flatters the scores"), (labels, "class")):
        if pairs := [(one, other) for one, other in twins if values[one] != values[other]]:
            one, other = map(rows.name, pairs[0])
            warnings.append(f"{len(pairs):,} file(s) have a copy in another {problem}: {one} is {other}.")
    return warnings
