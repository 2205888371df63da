"""Works out what the columns of a table hold, from their titles and their values."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from dbt_tf.data.formats.lists import Row
from dbt_tf.data.layouts.entries import composed, some, whole
from dbt_tf.data.names import SPLITS, split_in
from dbt_tf.utils.errors import InputError

LABEL_TITLES = ("label", "labels", "class", "class name", "category", "target", "speaker")
SPLIT_TITLES = ("split", "set", "subset")

_NUMBERED_LABEL = re.compile(r"(label|class|category) ?(name|id|index|idx)")
_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled"}
_DOUBTFUL = {"none", "?", "-", "-1"}
_TRUTH = {**dict.fromkeys(("1", "true", "yes", "x"), True), **dict.fromkeys(("0", "false", "no"), False)}
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class NoLabels(InputError):
    """The table names files, but no column is clearly their class."""


class SeveralLabels(NoLabels):
    """Several columns could be."""


class Labels(NamedTuple):
    """One for each row, which is empty if it has none. `titled` means that the table calls them labels."""

    values: list[str]
    source: str
    titled: bool


@dataclass
class Columns:
    """`header` has the titles as typed, and is empty if the table has none."""

    header: list[str]
    rows: list[Row]

    def __post_init__(self) -> None:
        self.file, self._titles = self.rows[0].path, list(map(plain, self.header))
        self.values = functools.cache(self._values)
        self.width = max(len(self.header), len(self.rows[0].cells))
        if wide := next((row for row in self.rows if any(row.cells[self.width :])), None):
            raise wide.error(
                "has more cells than the rows above. Put a path or label that holds the separator in quotes"
            )
        self.filled = [at for at in range(self.width) if any(self.values(at))]

    def title(self, at: int) -> str:
        return "".join(self._titles[at : at + 1])

    def name(self, at: int) -> str:
        """As a flag takes it."""
        return "".join(self.header[at : at + 1]) or str(at + 1)

    def named(self, name: str) -> int | None:
        found = [at for at in range(self.width) if self.name(at) == name]
        found = found or [at for at in range(self.width) if plain(self.name(at)) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.file}: has {len(found)} columns titled {name}")
        return found[0] if found else None

    def chosen(self, flag: str, name: str) -> int:
        if (at := self.named(name)) is None and name.isdecimal() and 0 < int(name) <= self.width:
            return int(name) - 1
        if at is None:
            names = some(map(self.name, self.filled), 12)
            raise NoLabels(f"{flag} {name}: {self.file} has no such column, only {names}")
        return at

    def is_index(self, at: int) -> bool:
        """Whether it is the untitled count of rows that pandas and R write."""
        return (
            bool(self.header)
            and self.title(at) in ("", "unnamed: 0")
            and len(set(self.values(at))) == len(self.rows)
        )

    def splits(self, among: list[int]) -> tuple[int | None, list[str]]:
        """The column that gives the split, if any, and each row's."""
        flags = [at for at in among if self.title(at).startswith("is") and split_in(self.title(at)[2:])]
        found = [at for at in among if self.title(at) in SPLIT_TITLES] or flags
        if not found and len(among) > 1:
            found = [at for at in among if _are_splits(set(self.values(at)))]
        if not found:
            return None, [""] * len(self.rows)
        if (at := found[0]) in flags:
            meant = split_in(self.title(at)[2:]) or ""
            otherwise = "test" if meant == "train" else "train"
            table, expected = {x: meant if y else otherwise for x, y in _TRUTH.items()}, "true or false"
            if len(flags) > 1:
                raise InputError(f"{self.file}: {some(map(self.name, flags))} each give a split. Keep one")
        else:
            table = {x.lower(): split_in(x) or "" for x in set(self.values(at))}
            expected = "train, val or test"
        splits = [table.get(whole(value).lower(), "") for value in self.values(at)]
        if "" in splits:
            row, typed = self.rows[splits.index("")], self.values(at)[splits.index("")]
            raise row.error(f"its {self.title(at) or 'split'} must be {expected}, not {typed!r:.40}")
        return at, splits

    def labels(self, among: list[int], chosen: str | None, known: Collection[str]) -> Labels:
        """`known` are classes from elsewhere, such as folders, by which an untitled column is recognised."""
        if chosen:
            return self._labels_in(self.chosen("--label-column", chosen), True)
        among = [at for at in among if not self.is_index(at)]
        titled = [at for at in among if self.title(at) == "label"]
        titled = titled or [at for at in among if self.title(at) in LABEL_TITLES]
        titled = titled or [at for at in among if _NUMBERED_LABEL.fullmatch(self.title(at))]
        if (one_hot := self._one_hot(among, titled)) is not None:
            return one_hot
        familiar = [at for at in among if set(self.values(at)) <= set(known)]
        found = titled or (familiar if len(familiar) == 1 else among)
        if len(found) > 1 and all(same_classes(self.values(found[0]), self.values(at)) for at in found):
            found = [min(found, key=lambda at: bool(_NUMBER.fullmatch(self.values(at)[0])))]  # names, if any
        if not found:
            raise NoLabels(f"{self.file}: names files, but has no column of labels")
        if len(found) > 1:
            raise SeveralLabels(
                f"{self.file}: {len(found)} columns could be the label: {some(map(self.name, found), 12)}. "
                "Choose with --label-column"
            )
        return self._labels_in(found[0], bool(titled))

    def _labels_in(self, at: int, titled: bool) -> Labels:
        for row, value in zip(self.rows, self.values(at), strict=True):
            if "\n" in value:
                raise row.error("its label runs over several lines. Is a quote left open above?")
        return Labels(list(map(composed, self.values(at))), f"column {self.name(at)}", titled)

    def _one_hot(self, among: list[int], titled: list[int]) -> Labels | None:
        truths = {at: {x: _TRUTH.get(whole(x).lower() or "0") for x in set(self.values(at))} for at in among}
        binary = [at for at in among if self.title(at) and None not in truths[at].values()]
        if len(binary) < 2 or not set(titled) <= set(binary):
            return None
        hot = [
            [self.name(at) for at in binary if truths[at][self.values(at)[n]]] for n in range(len(self.rows))
        ]
        if titled and {len(names) for names in hot} != {1}:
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
    if {x.lower() for x in values} <= SPLITS.keys():
        return True
    return all(map(split_in, values)) and len(set(map(split_in, values))) > 1


def plain(title: str) -> str:
    return " ".join(title.lower().replace("_", " ").split())


def same_classes(one: list[str], other: list[str]) -> bool:
    """Whether two sets of labels differ only in their names."""
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


def spellings(labels: list[str], source: object) -> tuple[dict[str, str], list[str]]:
    """The class of each label, which is empty for a word that means none; and any warnings."""
    counts = Counter(filter(None, labels))
    is_code = all(re.fullmatch("[A-Z]{2,3}", label) for label in counts)  # NA may be North America
    classes = {x: "" if x.lower() in _MISSING and not is_code else whole(x) for x in counts}
    classes |= {x: x for x, name in classes.items() if name and name not in counts}
    names = sorted(set(classes.values()) - {""})
    seen: dict[object, str] = {}
    for name in names:  # one class typed in two ways would quietly become two
        folded = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        key = Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else folded
        if (other := seen.setdefault(key, name)) != name:
            raise InputError(
                f"{source}: the labels {other!r} and {name!r} may be one class or two. Spell them alike, or "
                "make them differ in more than letter case, spaces and zeros"
            )
    warnings = [
        f"{name!r} is taken as a class, of {counts[name]:,} file(s). If it means no label, delete those rows."
        for name in names
        if name.lower() in _DOUBTFUL | _MISSING
    ]
    if joint := [
        x for x in names if len(parts := re.split(r"[ ,;|]+", x)) > 1 and counts.keys() >= set(parts)
    ]:
        warnings.append(
            f"{len(joint):,} label(s) join others, such as {joint[0]!r}. Each is a class of its own."
        )
    return classes | {"": ""}, warnings
