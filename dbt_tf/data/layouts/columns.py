"""Finds the columns of splits and of labels in a table, from their titles and their values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from dbt_tf.data.formats.tables import LABEL_TITLES, Columns
from dbt_tf.data.layouts.entries import composed, some, whole
from dbt_tf.data.names import SPLITS, split_in, splits_named
from dbt_tf.utils.errors import InputError, shortened

SPLIT_TITLES = ("split", "set", "subset")

# The titles that mean labels, with the surest first. Label Studio's is `choice`.
_LABEL_TIERS = ("label", "|".join(LABEL_TITLES), "(label|class|category) ?(name|id|index|idx)", "choice")
_REMARK_TITLE = re.compile("(note|comment|remark)s?")
# Columns whose emptiness says nothing of the labels. Raven gives every table an `Annotation`.
_OFTEN_EMPTY = re.compile("|".join(["", r"unnamed: \d+", "annotation", _REMARK_TITLE.pattern, *SPLIT_TITLES]))
_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled"}
_DOUBTFUL = {"none", "?", "-", "-1"}
_TRUTH = {**dict.fromkeys(("1", "true", "yes", "x"), True), **dict.fromkeys(("0", "false", "no"), False)}
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00\xad\u200b\ufeff]")  # colour codes, padding, zero-width marks
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class NoLabels(InputError):
    """The table names files, but no column is clearly their class."""


class UnclearLabels(NoLabels):
    """Several columns could be, or the likeliest is empty."""


class Labels(NamedTuple):
    """The label of each row, which is empty if it has none.

    Args:
        source: Their column or columns, for messages.
        column: What `--label-column` calls that column. It is empty for one-hot columns.
        is_sure: Whether a title, a flag or the names of the class folders show that they are labels.
    """

    values: list[str]
    source: str
    column: str
    is_sure: bool
    warnings: tuple[str, ...] = ()


def chosen_column(columns: Columns, flag: str, name: str) -> int:
    """Return the column that a command-line flag names by its title or its number."""
    at = columns.named(name)
    if at is None and name.isdecimal() and 0 < int(name) <= columns.width:
        return int(name) - 1
    if at is None:
        names = some(map(columns.name, columns.filled), 12)
        raise NoLabels(f"{flag} {name}: {columns.file} has no such column, only {names}")
    return at


def find_splits(columns: Columns, among: list[int]) -> tuple[int | None, list[str]]:
    """Return which of the columns `among` gives the split, if any, and each row's split."""
    titles = {at: columns.title(at) for at in among}
    titled = [at for at in among if titles[at] in SPLIT_TITLES]
    boolean = [at for at in among if titles[at].startswith("is") and splits_named([titles[at][2:]])]
    by_values = [x for x in among if titles[x] not in LABEL_TITLES and _are_splits(set(columns.values(x)))]
    if boolean and not titled:  # such as `is_valid`
        if len(boolean) > 1:
            names = some(map(columns.name, boolean))
            raise InputError(f"{columns.file}: {names} each give a split. Keep one")
        at, expected = boolean[0], "true or false"
        if_true = split_in(titles[at][2:])
        if_false = "test" if if_true == "train" else "train"
        split_of = {text: if_true if truth else if_false for text, truth in _TRUTH.items()}
    elif titled or (by_values and len(among) > 1):
        at, expected = (titled or by_values)[0], "train, val or test"
        split_of = {value.lower(): split_in(value) for value in set(columns.values(at))}
    else:
        return None, [""] * len(columns.rows)
    splits = []
    for row, value in zip(columns.rows, columns.values(at), strict=True):
        if not (split := split_of.get(whole(value).lower())):
            raise row.error(f"its {titles[at] or 'split'} must be {expected}, not {shortened(repr(value))}")
        splits.append(split)
    return at, splits


def find_labels(columns: Columns, among: list[int], chosen: str | None, known: Collection[str]) -> Labels:
    """Return the labels, from the first of these that the columns `among` have:

    1. The `chosen` column.
    2. One-hot columns.
    3. A column titled as labels.
    4. The one column that holds only `known` classes, which are those of the folders.
    5. The only column that is left, apart from notes.
    """
    if chosen:
        return _labels_in(columns, chosen_column(columns, "--label-column", chosen), is_sure=True)
    among = [at for at in among if not columns.is_index(at)]
    filled = [at for at in among if at in columns.filled]
    tiers = ([at for at in among if re.fullmatch(tier, columns.title(at))] for tier in _LABEL_TIERS)
    titled = next(filter(None, tiers), [])
    if one_hot := _one_hot(columns, filled, titled):
        return one_hot
    if titled:
        if set(titled).isdisjoint(filled):
            raise _empty(columns, titled[0])
        at = _one_of(columns, [at for at in titled if at in filled], are_titled=True)
        return _labels_in(columns, at, is_sure=True)
    familiar = [at for at in filled if set(columns.values(at)) <= set(known)]
    if len(familiar) == 1:
        return _labels_in(columns, familiar[0], is_sure=True)

    empty = [at for at in among if at not in filled and not _OFTEN_EMPTY.fullmatch(columns.title(at))]
    if empty and not filled:
        raise _empty(columns, empty[0])
    if not filled:
        raise NoLabels(f"{columns.file}: names files, but no column holds labels")
    at = _one_of(columns, [at for at in filled if not _REMARK_TITLE.fullmatch(columns.title(at))] or filled)
    if not empty:
        return _labels_in(columns, at)
    if empty[0] < at:  # a later column must not win by default
        raise _empty(columns, empty[0])
    warning = f"The labels are those in column {columns.name(at)}, as {columns.name(empty[0])} is empty."
    return _labels_in(columns, at)._replace(warnings=(warning,))


def _empty(columns: Columns, at: int) -> InputError:
    return UnclearLabels(
        f"{columns.file}: its column {columns.name(at)} is empty. Fill in the labels, or name their column "
        "with --label-column"
    )


def _one_of(columns: Columns, found: list[int], are_titled: bool = False) -> int:
    """Return the only column, or of several that give the same classes, one with names for them."""
    first = columns.values(found[0])
    # Two columns in which no value repeats, such as a date and a size, would seem to agree as well.
    are_classes = are_titled or len(set(first)) < len(first)
    if len(found) > 1 and not (are_classes and all(same_classes(first, columns.values(at)) for at in found)):
        raise UnclearLabels(
            f"{columns.file}: {len(found)} columns could be the label: {some(map(columns.name, found), 12)}. "
            "Choose with --label-column"
        )
    at = next((at for at in found if not _NUMBER.fullmatch(columns.values(at)[0])), found[0])
    for row, value in zip(columns.rows, columns.values(at), strict=True):
        if value.startswith(('{"', '[{"')):
            raise row.error(
                f"its label is a record, as of boxes or of several classes, but a model gives one class: "
                f"{shortened(value)}. To take such texts as classes, name the column with --label-column"
            )
    return at


def _labels_in(columns: Columns, at: int, is_sure: bool = False) -> Labels:
    for row, value in zip(columns.rows, columns.values(at), strict=True):
        if "\n" in value:
            raise row.error("its label runs over several lines. Is a quote left open above?")
    values = list(map(composed, columns.values(at)))
    return Labels(values, f"column {columns.name(at)}", columns.name(at), is_sure)


def _one_hot(columns: Columns, among: list[int], titled: list[int]) -> Labels | None:
    """Return the labels if they are one-hot encoded in several columns, or else None."""
    truths = {at: {x: _TRUTH.get(whole(x).lower() or "0") for x in set(columns.values(at))} for at in among}
    binary = [at for at in among if columns.title(at) and None not in truths[at].values()]
    if len(binary) < 2 or not set(titled) <= set(binary):
        return None
    hot = [
        [columns.name(at) for at in binary if truths[at][columns.values(at)[n]]]
        for n in range(len(columns.rows))
    ]
    if titled and {len(names) for names in hot} != {1}:
        return None
    if len(binary) < len(among) and 2 * sum(map(bool, hot)) < len(hot):  # flags, such as `blurred`
        return None
    for row, names in zip(columns.rows, hot, strict=True):
        if len(names) > 1:
            raise UnclearLabels(
                f"{columns.file} line {row.line}: has the classes {some(names)}, but a model gives one. To "
                "learn one of the columns, name it with --label-column"
            )
    values = [composed(names[0]) if names else "unlabelled" for names in hot]
    return Labels(values, f"{len(binary)} one-hot columns", "", is_sure=len(binary) == len(among))


def _are_splits(values: set[str]) -> bool:
    """Return whether a column with these values gives the split, whatever its title."""
    if {value.lower() for value in values} <= SPLITS.keys():
        return True
    return all(map(split_in, values)) and len(set(splits_named(values).values())) > 1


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
