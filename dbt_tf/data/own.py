"""Checks and splits a user's own examples, and says what a reader of the scores must know about them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data import splits
from dbt_tf.data.copies import Thumbnails, linked, near_copies
from dbt_tf.data.examples import SPLITS, TEST, TRAIN, UNUSED, VALIDATION, Examples
from dbt_tf.data.formats.image_files import common_white
from dbt_tf.data.formats.images import Images, decode
from dbt_tf.data.high_pitch import check_pitch
from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.layouts.entries import some, whole
from dbt_tf.data.reading import Reader
from dbt_tf.data.screening import Screened, screen_images, screen_sounds
from dbt_tf.data.splits import with_recordings_as_groups
from dbt_tf.utils.errors import InputError

_MOST_NAMED = 30
_MEASURED_IMAGES = 25
_IMAGES_FOR_WHITE = 200


class OwnReader(Reader):
    """Decodes every file, to find the unreadable ones and the copies."""

    @staticmethod
    def listed(source: Path, choices: Choices) -> Examples:
        return list_data(source, choices)

    def checked(self, examples: Examples) -> Examples:
        if not examples.is_split:
            check_listing(examples, self.recipe.validation_share)  # before the long read
            self._with_classes(examples)
        return decoded(examples, self.recipe.cached_size, self.recipe.white)

    def split(self, examples: Examples) -> Examples:
        warnings = check_pitch(self._with_classes(examples))  # again, as files may have been unreadable
        return split(examples, self.recipe.validation_share).noted(warnings=warnings)

    def _with_classes(self, examples: Examples) -> Examples:
        examples = with_training_classes(examples)
        names = examples.class_names
        if len(names) == 1 and not self.recipe.one_class:
            raise InputError(
                f"{examples.source}: has only the class {names[0]!r} to train on. Expected two classes or "
                "more. One is enough for --preset pretrained, with background"
            )
        return examples


def check_listing(examples: Examples, validation_share: float) -> None:
    """Refuse wrong classes, splits or groups, which shows before any file is decoded."""
    if validation_share and examples.count(VALIDATION):
        raise InputError(
            f"validation_share={validation_share}: {examples.source} has a validation split of its own"
        )
    with_training_classes(examples)
    if both := _groups_in_both(examples, TRAIN, VALIDATION):
        raise InputError(
            f"--group: {examples.source} has a validation split of its own, and {len(both):,} group(s) are "
            f"in both that and the training split, such as {both[0]}. Give the data without its splits"
        )


def typical_side(images: Images) -> int:
    """Return the median of the shorter side, over some of the images."""
    decoded = map(decode, _some_files(images, np.arange(len(images)), _MEASURED_IMAGES))
    sides = sorted(min(pixels.shape[:2]) for pixels in decoded if pixels is not None)
    return sides[len(sides) // 2] if sides else 0


def training_white(examples: Examples[Images]) -> int:
    """Return the recipe's `white`, from some of the training images."""
    train = np.flatnonzero(examples.splits == TRAIN)
    return common_white(_some_files(examples.inputs, train, _IMAGES_FOR_WHITE))


def _some_files(images: Images, rows: np.ndarray, most: int) -> Iterator[bytes]:
    """Yield the bytes of up to `most` evenly spaced rows."""
    spread = rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
    return (images.read(row) for row in spread if not images.problem(row))


def decoded(examples: Examples, image_size: int | None, white: int = 0) -> Examples:
    """Return the table with its hashes and copies, by decoding each file. Unreadable rows become unused."""
    screened: Screened
    if isinstance(examples.inputs, Images):
        images = examples.inputs.with_white(white)
        screened = screen_images(images, image_size, examples.source, with_thumbnails=True)
    else:
        root, paths = examples.root, examples.inputs.paths
        screened = screen_sounds(root, paths, examples.source, spans=examples.spans, with_thumbnails=True)
    assert screened.thumbnails is not None
    thumbnails = np.zeros((len(examples), *screened.thumbnails.shape[1:]), np.uint8)
    thumbnails[screened.kept] = screened.thumbnails
    file_hashes, decoded_hashes = np.zeros(len(examples), "U32"), np.zeros(len(examples), np.uint64)
    file_hashes[screened.kept] = screened.file_hashes
    decoded_hashes[screened.kept] = screened.decoded_hashes
    return replace(
        examples.moved(file_hashes == "", UNUSED),
        inputs=screened.listed,
        file_hashes=file_hashes,
        decoded_hashes=decoded_hashes,
        thumbnails=thumbnails,
        copies=examples.copies if examples.is_split else _copies(examples, decoded_hashes, thumbnails),
        notes=[*examples.notes, *screened.notes],
        warnings=[*screened.warnings(), *examples.warnings],
    )


def split(examples: Examples, validation_share: float) -> Examples:
    """Return the table with its classes numbered, a validation split set aside, and notes on both."""
    lost = sorted(_classes_in(examples, UNUSED) - _classes_in(examples, TRAIN, VALIDATION, TEST))
    examples = with_recordings_as_groups(_without_leaks(with_training_classes(examples)))
    if validation_share:
        examples = _with_validation(examples, validation_share)
    warnings = []
    if lost:
        warnings.append(f"{len(lost):,} class(es) have no readable file and are left out, such as {lost[0]}.")
    if both := _groups_in_both(examples, TRAIN, TEST):  # a given test split is only reported
        warnings.append(
            f"{len(both):,} group(s) are in both the training and the test split, such as {both[0]}."
        )
    lacking = sorted(set(examples.class_names) - _classes_in(examples, VALIDATION))
    if lacking and examples.count(VALIDATION):
        warnings.append(f"{len(lacking):,} class(es) have no validation file, such as {lacking[0]}.")
    sizes = ", ".join(f"{len(part.labels):,} {name}" for name, part in examples.parts.items())
    summary = [f"Layout: {examples.layout}.", _class_sizes(examples), f"Splits: {sizes}."]
    return replace(examples, notes=summary + examples.notes, warnings=examples.warnings + warnings)


def with_training_classes(examples: Examples) -> Examples:
    """Return the table with the sorted classes of its training rows. Another class is refused."""
    names = sorted(_classes_in(examples, TRAIN))
    if not names:
        raise InputError(f"{examples.source}: has nothing to train on. Expected two classes or more")
    labels = places_among(examples.class_names, names)[examples.labels]
    unknown = np.flatnonzero((labels < 0) & (examples.splits != UNUSED))
    if len(unknown):
        name, where = examples.class_names[examples.labels[unknown[0]]], SPLITS[examples.splits[unknown[0]]]
        raise InputError(f"{examples.source}: the class {name!r} has {where} files, but none to train on")
    return replace(examples, labels=labels, class_names=names)


def places_among(labels: Sequence[str], names: Sequence[str]) -> NDArray[np.int32]:
    """Return each label's index in `names`, or -1. Failing an exact match, case and spaces are ignored."""

    def folded(name: str) -> str:
        return " ".join(whole(name).casefold().split())

    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[folded(name)].append(place)
    exact = {name: place for place, name in enumerate(names)}
    loose = {name: places[0] for name, places in alike.items() if len(places) == 1}
    return np.array([exact.get(label, loose.get(folded(label), -1)) for label in labels], np.int32)


def _copies(
    examples: Examples, decoded_hashes: NDArray[np.uint64], thumbnails: Thumbnails
) -> NDArray[np.intp]:
    """Return a number for each row, which its copies share."""
    _, first, exact = np.unique(decoded_hashes, return_index=True, return_inverse=True)
    near = near_copies(thumbnails[first])[exact]
    if isinstance(examples.inputs, Images):
        return near
    return linked(len(first), near[_namesakes(examples, decoded_hashes != 0)])[near]


def _without_leaks(examples: Examples) -> Examples:
    """Leave the copies of training files out of the source's own splits, and report all copies."""
    if (copies := examples.copies) is None:
        return examples

    used = np.flatnonzero(examples.splits != UNUSED)
    used = used[np.argsort(examples.splits[used], kind="stable")]  # so that a training file is the original
    _, first, sets = np.unique(copies[used], return_index=True, return_inverse=True)
    originals = used[first][sets]
    is_leak = (examples.splits[originals] == TRAIN) & (examples.splits[used] != TRAIN)
    is_kept_copy = (originals != used) & ~is_leak
    is_in_other_class = examples.labels[originals] != examples.labels[used]

    def counted(mask: np.ndarray, what: str) -> list[str]:
        if not mask.any():
            return []
        copy, original = (examples.inputs.name(rows[mask][0]) for rows in (used, originals))
        return [f"{mask.sum():,} file(s) {what}: {copy} is a copy of {original}."]

    kept = examples.moved(used[is_leak], UNUSED)
    if examples.count(VALIDATION) and not kept.count(VALIDATION):
        raise InputError(
            f"{examples.source}: every validation file is a copy of a training file. Give the data without "
            "that split, and one will be set aside"
        )
    return kept.noted(
        counted(is_kept_copy, "are copies, and stay on one side with their originals")
        + counted(is_leak, "are copies of training files, and are left out of the scores"),
        counted(is_in_other_class, "have a copy in another class"),
    )


def _with_validation(examples: Examples, share: float) -> Examples:
    if examples.groups is None:
        chosen, problem = splits.by_content(examples, share), "no class has two different files"
        how = (
            f"about {100 * share:.3g}% of each class. If several files share a speaker, scene or recording, "
            "the score is too high: add --group"
        )
    else:
        chosen, problem = splits.by_group(examples, share), "each --group holds all the files of some class"
        if len(set(splits.units(examples))) < len(set(examples.groups)):
            problem += " (groups that share a copy count as one)"
        names, total = (
            sorted(set(examples.groups[chosen])),
            len(set(examples.groups[examples.splits == TRAIN])),
        )
        how = f"{len(names):,} of {total:,} groups ({some(names)})"
    if not chosen.any():
        raise InputError(f"{examples.source}: {problem}, so none is left to validate on")
    note = f"Set {chosen.sum():,} files aside for validation, the same for every seed: {how}."
    return examples.moved(chosen, VALIDATION).noted([note])


def _classes_in(examples: Examples, *wanted: int) -> set[str]:
    labels = examples.labels[np.isin(examples.splits, wanted)]
    return {examples.class_names[label] for label in np.unique(labels)}


def _groups_in_both(examples: Examples, one: int, other: int) -> list[str]:
    if examples.groups is None:
        return []
    return sorted(
        set(examples.groups[examples.splits == one]) & set(examples.groups[examples.splits == other])
    )


def _class_sizes(examples: Examples) -> str:
    """Return a sentence with each class's size. Of many classes, it has the largest and the smallest."""
    names, sizes = examples.class_names, np.bincount(examples.labels[examples.splits != UNUSED])
    order = np.arange(len(names)) if len(names) <= _MOST_NAMED else np.argsort(-sizes, kind="stable")
    named = [f"{names[label]} ({sizes[label]:,})" for label in order]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED // 2 : -_MOST_NAMED // 2] = ["..."]
    return f"{len(names):,} class{'es' * (len(names) > 1)}: {', '.join(named)}."


def _namesakes(examples: Examples, is_readable: np.ndarray) -> NDArray[np.intp]:
    """Return pairs of rows, if many sounds come twice, as in WAV and in MP3, which may start later."""
    first: dict[tuple[int, str], tuple[int, str]] = {}
    pairs = []
    for row, path in enumerate(map(Path, examples.paths or ())):
        if is_readable[row]:
            earlier, suffix = first.setdefault((int(examples.labels[row]), path.stem), (row, path.suffix))
            if suffix != path.suffix:
                pairs.append((earlier, row))
    return np.array(pairs if 3 * len(pairs) > len(examples) else [], np.intp).reshape(-1, 2)
