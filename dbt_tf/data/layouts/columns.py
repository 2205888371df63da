"""Works out what the columns of a table hold, from their titles and their values."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.layouts.entries import composed, some, whole
from dbt_tf.data.names import SPLITS, split_in
from dbt_tf.utils.errors import InputError, shortened

LABEL_TITLES = ("label", "labels", "class", "class name", "category", "target", "speaker")
SPLIT_TITLES = ("split", "set", "subset")

# The titles that mean labels, with the surest first. Label Studio's is `choice`.
_LABEL_TIERS = ("label", "|".join(LABEL_TITLES), "(label|class|category) ?(name|id|index|idx)", "choice")
_NO_LABEL_TITLE = re.compile("|".join(["", r"unnamed: \d+", "(note|comment|remark)s?", *SPLIT_TITLES]))
_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled"}
_DOUBTFUL = {"none", "?", "-", "-1"}
_TRUTH = {**dict.fromkeys(("1", "true", "yes", "x"), True), **dict.fromkeys(("0", "false", "no"), False)}
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00\xad\u200b\ufeff]")  # colour codes, padding, zero-width marks
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class NoLabels(InputError):
    """The table names files, but no column is clearly their class."""


class SeveralLabels(NoLabels):
    """Several columns could be."""


class Labels(NamedTuple):
    """The label of each row, which is empty if it has none.

    `source` names their column for messages. `titled` is true if the table or the user calls them labels.
    """

    values: list[str]
    source: str
    titled: bool


@dataclass
class Columns:
    """Gives a table's cells by column. `header` has the titles as typed, and is empty if there are none."""

    header: list[str]
    rows: list[TextRow]

    def __post_init__(self) -> None:
        self.file = self.rows[0].path
        self._titles = [plain(title) for title in self.header]
        self.values = functools.cache(self._values)
        self.width = max(len(self.header), len(self.rows[0].cells))
        for row in self.rows:
            if any(row.cells[self.width :]):
                raise row.error(
                    "has more cells than the rows above. Put a path or label that holds the separator in "
                    "quotes"
                )
        self.filled = [at for at in range(self.width) if any(self.values(at))]

    def title(self, at: int) -> str:
        """Return the column's title as `plain` gives it, or "" if it has none."""
        return self._titles[at] if at < len(self._titles) else ""

    def name(self, at: int) -> str:
        """Return what a command-line flag calls the column: its title as typed, or its number from 1."""
        title = self.header[at] if at < len(self.header) else ""
        return title or str(at + 1)

    def named(self, name: str) -> int | None:
        """Return the column of this name, preferring an exact match, or None."""
        found = [at for at in range(self.width) if self.name(at) == name]
        found = found or [at for at in range(self.width) if plain(self.name(at)) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.file}: has {len(found)} columns titled {name}")
        return found[0] if found else None

    def chosen(self, flag: str, name: str) -> int:
        """Return the column that a command-line flag names by its title or its number."""
        at = self.named(name)
        if at is None and name.isdecimal() and 0 < int(name) <= self.width:
            return int(name) - 1
        if at is None:
            names = some(map(self.name, self.filled), 12)
            raise NoLabels(f"{flag} {name}: {self.file} has no such column, only {names}")
        return at

    def is_index(self, at: int) -> bool:
        """Return whether the column is the untitled row index that pandas and R write."""
        return (
            bool(self.header)
            and self.title(at) in ("", "unnamed: 0")
            and len(set(self.values(at))) == len(self.rows)
        )

    def splits(self, among: list[int]) -> tuple[int | None, list[str]]:
        """Return which of the columns `among` gives the split, if any, and each row's split."""
        # A column such as `is_valid` gives the split as true or false.
        boolean = [at for at in among if self.title(at).startswith("is") and split_in(self.title(at)[2:])]
        found = [at for at in among if self.title(at) in SPLIT_TITLES] or boolean
        if not found and len(among) > 1:
            found = [at for at in among if _are_splits(set(self.values(at)))]
        if not found:
            return None, [""] * len(self.rows)
        at = found[0]
        if at in boolean:
            if len(boolean) > 1:
                raise InputError(f"{self.file}: {some(map(self.name, boolean))} each give a split. Keep one")
            if_true = split_in(self.title(at)[2:]) or ""
            if_false = "test" if if_true == "train" else "train"
            split_of = {text: if_true if truth else if_false for text, truth in _TRUTH.items()}
            expected = "true or false"
        else:
            split_of = {value.lower(): split_in(value) or "" for value in set(self.values(at))}
            expected = "train, val or test"
        splits = [split_of.get(whole(value).lower(), "") for value in self.values(at)]
        for row, value, split in zip(self.rows, self.values(at), splits, strict=True):
            if not split:
                raise row.error(
                    f"its {self.title(at) or 'split'} must be {expected}, not {shortened(repr(value))}"
                )
        return at, splits

    def labels(self, among: list[int], chosen: str | None, known: Collection[str]) -> Labels:
        """Return the labels in the `chosen` column, or else in the likeliest of the columns `among`.

        `known` are classes from elsewhere, such as folders, by which an untitled column is recognised.
        """
        if chosen:
            return self._labels_in(self.chosen("--label-column", chosen), titled=True)
        among = [at for at in among if not self.is_index(at)]
        tiers = ([at for at in among if re.fullmatch(tier, self.title(at))] for tier in _LABEL_TIERS)
        titled = next(filter(None, tiers), [])
        filled = [at for at in among if at in self.filled]
        if (one_hot := self._one_hot(filled, titled)) is not None:
            return one_hot
        familiar = [at for at in filled if set(self.values(at)) <= set(known)]
        found = titled or (familiar if len(familiar) == 1 else among)
        empty = [at for at in found if at not in filled and not _NO_LABEL_TITLE.fullmatch(self.title(at))]
        found = [at for at in found if at in filled]
        if empty and len(found) <= (0 if titled else 1):  # another column must not win by default
            raise NoLabels(
                f"{self.file}: its column {self.name(empty[0])} is empty. Fill in the labels, or name their "
                "column with --label-column"
            )
        # Two columns in which no value repeats, such as a date and a size, would pass as well.
        are_classes = titled or (found and len(set(self.values(found[0]))) < len(self.rows))
        if are_classes and all(same_classes(self.values(found[0]), self.values(at)) for at in found):
            with_names = [at for at in found if not _NUMBER.fullmatch(self.values(at)[0])]
            found = (with_names or found)[:1]
        if not found:
            raise NoLabels(f"{self.file}: names files, but has no column of labels")
        if len(found) > 1:
            raise SeveralLabels(
                f"{self.file}: {len(found)} columns could be the label: {some(map(self.name, found), 12)}. "
                "Choose with --label-column"
            )
        for row, value in zip(self.rows, self.values(found[0]), strict=True):
            if value.startswith(('{"', '[{"')):
                raise row.error(
                    f"its label is a record, as of boxes or of several classes, but a model gives one class: "
                    f"{shortened(value)}. To take such texts as classes, name the column with --label-column"
                )
        return self._labels_in(found[0], bool(titled))

    def _labels_in(self, at: int, titled: bool) -> Labels:
        for row, value in zip(self.rows, self.values(at), strict=True):
            if "\n" in value:
                raise row.error("its label runs over several lines. Is a quote left open above?")
        return Labels(list(map(composed, self.values(at))), f"column {self.name(at)}", titled)

    def _one_hot(self, among: list[int], titled: list[int]) -> Labels | None:
        """Return the labels if they are one-hot encoded in several columns, or else None."""
        truths = {at: {x: _TRUTH.get(whole(x).lower() or "0") for x in set(self.values(at))} for at in among}
        binary = [at for at in among if self.title(at) and None not in truths[at].values()]
        if len(binary) < 2 or not set(titled) <= set(binary):
            return None
        hot = [
            [self.name(at) for at in binary if truths[at][self.values(at)[n]]] for n in range(len(self.rows))
        ]
        if titled and {len(names) for names in hot} != {1}:
            return None
        if len(binary) < len(among) and 2 * sum(map(bool, hot)) < len(hot):  # flags, such as `blurred`
            return None
        for row, names in zip(self.rows, hot, strict=True):
            if len(names) > 1:
                raise SeveralLabels(
                    f"{self.file} line {row.line}: has the classes {some(names)}, but a model gives one. To "
                    "learn one of the columns, name it with --label-column"
                )
        values = [composed(names[0]) if names else "unlabelled" for names in hot]
        return Labels(values, f"{len(binary)} one-hot columns", len(binary) == len(among))

    def _values(self, at: int) -> list[str]:
        return [row.cells[at] if at < len(row.cells) else "" for row in self.rows]


def _are_splits(values: set[str]) -> bool:
    """Return whether a column with these values gives the split, whatever its title."""
    if {x.lower() for x in values} <= SPLITS.keys():
        return True
    return all(map(split_in, values)) and len(set(map(split_in, values))) > 1


def plain(title: str) -> str:
    """Return a title in lower case, with single spaces between its words."""
    return " ".join(title.lower().replace("_", " ").split())


def same_classes(one: list[str], other: list[str]) -> bool:
    """Return whether two lists of labels differ only in what they call the classes."""
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


def spellings(labels: list[str], source: object) -> tuple[dict[str, str], list[str]]:
    """Return the class of each label, which is empty for a word such as "null", and any warnings."""
    counts = Counter(filter(None, labels))
    are_codes = all(re.fullmatch("[A-Z]{2,3}", label) for label in counts)  # NA may be North America
    classes = {}
    for label in counts:
        if label.lower() in _MISSING and not are_codes:
            classes[label] = ""
        else:  # 1.0 is the class 1 only if that is a label too
            classes[label] = whole(label) if whole(label) in counts else label
    names = sorted(set(classes.values()) - {""})
    _check_distinct(names, source)
    warnings = [
        f"{name!r} is taken as a class, of {counts[name]:,} file(s). If it means no label, delete those rows."
        for name in names
        if name.lower() in _DOUBTFUL | _MISSING
    ]

    def joins_others(name: str) -> bool:
        parts = re.split(r"[ ,;|]+", name)
        return len(parts) > 1 and all(part in counts for part in parts)

    if joint := list(filter(joins_others, names)):
        warnings.append(
            f"{len(joint):,} label(s) join others, such as {joint[0]!r}. Each is a class of its own."
        )
    return classes | {"": ""}, warnings


def _check_distinct(names: list[str], source: object) -> None:
    """Reject what may be one class typed in two ways, which would quietly become two classes."""
    seen: dict[Decimal | str, str] = {}
    for name in names:
        folded = " ".join(unicodedata.normalize("NFKC", _UNSEEN.sub("", name)).casefold().rstrip(".").split())
        key = Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else folded
        other = seen.setdefault(key, name)
        if other != name:
            raise InputError(
                f"{source}: the labels {other!r} and {name!r} may be one class or two. Spell them alike, or "
                "make them differ in more than letter case, spaces, zeros and unseen characters"
            )
