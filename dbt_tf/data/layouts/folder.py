"""Lists a folder as it was downloaded. The first of these rules that applies gives the classes:

1. `--label-pattern` takes them from the paths.
2. Tables give them if they label stretches, if a flag names a column, or if there are no class folders.
3. The class folders give them if the tables agree. The tables then add splits and groups.
4. Tables give them if the folders are named for storage, as `images_part_1/` is.
5. The command stops if a table has a column of labels, or names most files but none in one of the folders.
6. The class folders give them. Where there is background, files that all lie in one folder are one class.

Audacity's and Raven's files count as tables. With `--ignore-tables`, a folder has none.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.tables import ENDINGS, read_table, remedy
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.columns import Labels, NoLabels, UnclearLabels, same_classes, spellings
from dbt_tf.data.layouts.entries import Entry, Reading, captured, examples_of, left_out, main_kind, some
from dbt_tf.data.layouts.finder import Finder
from dbt_tf.data.layouts.stretches import holds_stretches, is_blank, is_named_after_a_recording, recording_of
from dbt_tf.data.layouts.table import FileTable, NotOfFiles
from dbt_tf.data.layouts.tree import (
    NoClassFolders,
    SplitFolders,
    are_for_storage,
    one_class,
    read_tree,
    require_no_data_folder,
    without_masks,
)
from dbt_tf.data.names import FORMATS, kind_of, split_in, splits_named, words
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hidden, is_within, walk

_MOST_TABLES = 50
_BACKGROUND = re.compile(r"(.*/)?_background_noise_/", re.IGNORECASE)


def list_folder(root: Path, choices: Choices) -> Examples:
    if (root / "train.rec").exists():
        raise InputError(f"{root}: is a pack of faces. Train on it with python -m experiments.face_ms1mv2")
    paths = files_in(root, choices.passed_over)
    noise = {path: match[0] for path in paths if kind_of(path) and (match := _BACKGROUND.match(path))}
    visible = [path for path in paths if not is_hidden(path) and path not in noise]
    if not any(map(kind_of, visible)):
        if packed := next((path for path in visible if remedy(path) and ".json" not in path), None):
            raise InputError(f"{root / packed}: {remedy(packed)}")
        rest = f", only other files such as {paths[0]}" if paths else ""
        raise InputError(f"{root}: holds no images ({FORMATS['image']}) or sound ({FORMATS['sound']}){rest}")
    kind = main_kind(visible, root)
    media = [path for path in visible if kind_of(path) == kind]
    others = [] if choices.ignore_tables else [path for path in visible if not kind_of(path)]
    choices = replace(choices, may_be_one_class=choices.may_be_one_class or bool(noise))
    folder = _Folder(root, without_masks(media), others, choices)

    reading = _by_the_rules(folder)
    if not reading.has_splits:
        _split_by_lists(folder, reading)
    reading.warnings += _warnings_on_unused(folder, others, reading)
    unused = sorted(set(paths) - {*media, *reading.tables, *noise}, key=lambda x: (is_hidden(x), x))
    reading.notes[:0] = left_out(unused, f"that are hidden or not of the {kind} formats ({FORMATS[kind]})")
    masks = set(media) - {*folder.media, *(entry.path for entry in reading.entries)}
    reading.warnings += left_out(sorted(masks), "that by their names are masks of other images")
    backgrounds = sorted(set(noise.values()))
    reading.notes += [
        f"{root / path} is not a class. Methods that need noise take it, unless given --noise."
        for path in backgrounds
    ]
    return replace(examples_of(root, reading, choices.group), background=backgrounds)


def files_in(root: Path, passed_over: Sequence[Path]) -> list[str]:
    """Return the sorted paths of the files below `root`, except the files and folders in `passed_over`."""
    inner = [x.resolve().relative_to(root.resolve()) for x in passed_over if is_within(x, root)]
    prefixes = tuple(f"{path.as_posix()}/" for path in inner)
    return sorted(path for path in walk(root) if not f"{path}/".startswith(prefixes))


class _Folder:
    """A folder's images or sounds, and the texts that may give their labels or splits, by their paths."""

    def __init__(self, root: Path, media: list[str], others: list[str], choices: Choices) -> None:
        self.root, self.media, self.choices = root, media, choices
        self.splits, self.finder = SplitFolders(media), Finder(root, lambda: media)
        texts = [name for name in others if name.lower().endswith(ENDINGS)]
        self.blank_files = [name for name in texts if is_blank(root / name, self.finder)]
        texts = sorted(set(texts).difference(self.blank_files), key=lambda x: (x.count("/"), x))
        self.stretch_files = {name for name in texts if holds_stretches(root / name, self.finder)}
        self.texts = [x for place, x in enumerate(texts) if place < _MOST_TABLES or x in self.stretch_files]
        # `test_1.txt` is no split if it is only named after `test_1.wav`.
        own = {name for name in self.stretch_files if is_named_after_a_recording(root / name, self.finder)}
        self.stems = {name: Path(name).stem for name in self.texts if name not in own}
        self.text_splits: dict[str, str] = {}
        if splits_named(self.stems.values()):  # beside `train.csv`, `test_final.csv` is a split too
            self.text_splits = {name: split for name, stem in self.stems.items() if (split := split_in(stem))}


def _by_the_rules(folder: _Folder) -> Reading:
    """Return the files' classes, by the rules at the top of this file."""
    if folder.choices.label_pattern:  # rule 1
        return _by_pattern(folder, folder.choices.label_pattern)
    try:
        tree = read_tree(folder.root, folder.media, folder.splits)
        if not folder.choices.ignore_tables:
            require_no_data_folder(folder.root, tree)
    except NoClassFolders:
        if tables := _Tables(folder):  # rule 2
            return _by_tables(folder, tables.read())
        if folder.choices.may_be_one_class and (one := one_class(folder.root, folder.media, folder.splits)):
            return one
        raise
    try:
        tables = _Tables(folder, tree.classes)
        return _by_tables_or_tree(folder, tables, tree) if tables else tree
    except InputError as error:
        stop = "" if str(error).endswith("?") else "."
        other = f"If the classes are the folders ({some(sorted(tree.classes), 3)}), use --ignore-tables"
        raise InputError(f"{error}{stop} {other}") from error


def _by_tables_or_tree(folder: _Folder, tables: _Tables, tree: Reading) -> Reading:
    """Apply the rules from 2 on, to a folder that has both tables and class folders."""
    if tables.of_stretches or folder.choices.label_column or folder.choices.path_column:  # rule 2
        return _by_tables(folder, tables.read())
    unlisted_class = tables.unlisted_class(tree)
    has_labels = any(labels.is_sure for labels in tables.labels.values())
    try:
        listed = tables.read()
    except InputError as error:
        if are_for_storage(tree.classes) or has_labels or unlisted_class:  # rules 4 and 5
            raise
        are_texts = all(name.lower().endswith(".txt") for name in tables.problems)  # as credits may be
        said = tree.notes if are_texts else tree.warnings
        said.append(f"The folders give the classes. If this file was meant to, mend it: {error}.")
        return tree  # rule 6
    if not unlisted_class and (joined := _joined(folder, tree, listed)):  # rule 3
        return joined
    if are_for_storage(tree.classes):  # rule 4
        return _by_tables(folder, listed)

    name = listed.tables[0]
    source, column = f"{tables.labels[name].source} of {name}", tables.labels[name].column
    advice = f"add --label-column {shlex.quote(column)}" if column else f"give {folder.root / name}"
    if has_labels or unlisted_class:  # rule 5
        why = f"names no file in {unlisted_class}/" if unlisted_class else "differs from the folders"
        raise InputError(f"{folder.root}: the classes could be {source}, which {why}. For those, {advice}")
    if len(listed.classes) < len(listed.entries):  # or else the column only counts the rows
        tree.warnings.append(f"The folders give the classes. For {source}, {advice}.")
    return tree  # rule 6


def _by_tables(folder: _Folder, listed: Reading) -> Reading:
    listed.require_files(folder.root / listed.tables[0])
    paths = {entry.path for entry in listed.entries}
    if any(entry.span for entry in listed.entries):
        _add_blank_recordings(folder, listed, paths)
    unlabelled = [path for path in folder.media if path not in paths and path not in listed.blank]
    listed.notes += left_out(unlabelled, "that no table labels")
    return listed


def _add_blank_recordings(folder: _Folder, listed: Reading, labelled: set[str]) -> None:
    for name in folder.blank_files:
        if (path := recording_of(folder.root / name, folder.finder)) and path not in labelled:
            listed.blank[path] = folder.splits.split_of(path)
            listed.tables.append(name)
    if listed.blank:
        listed.notes.append(
            f"{len(listed.blank):,} recording(s) have an empty label file, and are taken to hold no event, "
            f"such as {min(listed.blank)}."
        )


def _by_pattern(folder: _Folder, pattern: re.Pattern[str]) -> Reading:
    folder.choices.refuse("--label-pattern gives the labels", "label_column", "path_column")
    labels = {path: captured(pattern, path) for path in folder.media}
    entries = [Entry(folder.splits.split_of(path), label, path) for path, label in labels.items() if label]
    notes = left_out([x for x in labels if not labels[x]], "in whose path --label-pattern finds nothing")
    return Reading(f"labels from the paths, by {pattern.pattern}", entries, notes)


def _joined(folder: _Folder, tree: Reading, listed: Reading) -> Reading | None:
    """Return the folders' classes with the tables' splits and groups, or None if their classes differ.

    The tables also label the loose files in a split's folder.
    """
    entries, classes = {entry.path: entry for entry in tree.entries}, tree.classes
    in_both = [entry for entry in listed.entries if entry.path in entries]
    if not same_classes([entries[x.path].label for x in in_both], [x.label for x in in_both]):
        return None
    folder_names = {entry.label: entries[entry.path].label for entry in in_both}
    for entry in listed.entries:
        label = folder_names.get(entry.label, entry.label)
        if own := entries.get(entry.path):
            split = entry.split if own.split in ("", "train") else own.split
            entries[own.path] = own._replace(split=split, group=entry.group)
        elif folder.splits.split_of(entry.path) and label in classes:
            entries[entry.path] = entry._replace(label=label)
    notes = tree.notes
    if len(entries) > len(tree.entries):
        notes = left_out([path for path in folder.media if path not in entries], "that have no class")
    layout = f"{tree.layout}, with {some(listed.tables)}"
    return Reading(layout, list(entries.values()), notes, tree.warnings, tables=listed.tables)


def _split_by_lists(folder: _Folder, reading: Reading) -> None:
    """Give the reading the splits from lists of names, such as `validation_list.txt`."""
    paths = {entry.path for entry in reading.entries}.union(reading.blank)
    splits: dict[str, str] = {}  # by the path of each listed file
    used: dict[str, str] = {}  # by the path of each list
    for name, split in folder.text_splits.items():
        if name in reading.tables:
            continue
        for path in sorted(paths.intersection(_listed(folder.root / name, split, folder.finder))):
            used[name] = split
            if splits.setdefault(path, split) != split:
                reading.warnings.append(f"The lists {some(used)} give no split, as they disagree on {path}.")
                return
    if set(used.values()) <= {"train"}:
        return
    if "train" in used.values():
        reading.notes += left_out(sorted(paths - splits.keys()), "that no split's list names")
        reading.entries = [entry for entry in reading.entries if entry.path in splits]
        reading.blank = {path: split for path, split in reading.blank.items() if path in splits}
    elif splits.keys() == paths:  # nothing would be left to train on
        return
    reading.entries = [entry._replace(split=splits.get(entry.path, "train")) for entry in reading.entries]
    reading.blank = {path: splits.get(path, "train") for path in reading.blank}
    reading.layout += f", split by {some(used)}"
    reading.tables = [*reading.tables, *used]


def _listed(file: Path, split: str, finder: Finder) -> list[str | None]:
    with suppress(InputError):  # then it is no such list, and is counted among the other files
        rows = read_table(file, lambda cells: finder.knows(cells[0]))
        locate, _ = finder.way_to(file.parent, [row.cells[0] for row in rows[:: len(rows) // 200 + 1]])
        return [locate(row.cells[0], row, split) for row in rows]
    return []


def _warnings_on_unused(folder: _Folder, others: list[str], reading: Reading) -> list[str]:
    """Return warnings about the files whose names promise splits or stretches, but that gave none."""
    warnings = []
    folders = {name for entry in reading.entries for name in entry.path.split("/")[:-1]} - reading.classes
    mentions = {f"{name}/": split_in(name) for name in sorted(folders)}
    has_training = "train" in mentions.values()
    names = [name for name, split in mentions.items() if has_training and split not in (None, "train")]
    for name, stem in folder.stems.items():
        mentions_a_split = split_in(stem) and name not in folder.text_splits
        if mentions_a_split or {"split", "partition"} & set(words(stem)):
            names.append(name)
    if names and not reading.has_splits:
        warnings.append(
            f"{names[0]} may hold a split, but gives none. For that, call the splits train, val and test, or "
            "give a table with a column `split`."
        )
    unused = sorted(set(others).difference(reading.tables))
    if unread := [name for name in unused if is_named_after_a_recording(folder.root / name, folder.finder)]:
        warnings.append(
            f"{len(unread):,} file(s) are named after recordings but give no stretches, such as {unread[0]}. "
            "Labels must be in a .txt or .csv file, as rows of a start, an end and a label."
        )
    return warnings


class _Tables:
    """The texts in a folder that name its files, by their paths. It is false if there are none.

    Each has either its `labels`, or one of the `problems`. `known` are the names of the class folders.
    """

    def __init__(self, folder: _Folder, known: Collection[str] = ()) -> None:
        self._folder = folder
        self._opened: dict[str, FileTable] = {}
        self.labels: dict[str, Labels] = {}
        self.problems: dict[str, InputError] = {}
        self.of_stretches: list[str] = []
        for name in folder.texts:
            if "submission" in Path(name).name.lower():  # its labels are placeholders
                continue
            split = folder.text_splits.get(name) or folder.splits.split_of(name)
            is_of_stretches = name in folder.stretch_files
            try:
                table = self._opened[name] = FileTable(
                    folder.root / name, folder.finder, folder.choices, split
                )
                is_of_stretches = table.is_of_stretches
                if table.spans:
                    self.of_stretches.append(name)
                self.labels[name] = table.labels(known)
            except InputError as error:
                if is_of_stretches:  # no other reading may stand in for it
                    raise
                if not isinstance(error, NotOfFiles):
                    self.problems[name] = error
        if not self:
            folder.choices.refuse(f"no table in {folder.root} names its files", "label_column", "path_column")

    def __bool__(self) -> bool:
        return bool(self.labels or self.problems)

    def unlisted_class(self, tree: Reading) -> str | None:
        """Return a class of which no table names a file, though they name most. It may be a `doc/`."""
        listed = {path for name in self.labels or self._opened for path in self._opened[name].paths}
        labels = [entry.label for entry in tree.entries if entry.path in listed]
        unlisted = tree.classes - set(labels)
        return min(unlisted) if unlisted and 2 * len(labels) > len(tree.entries) else None

    def read(self) -> Reading:
        """Return all the tables of stretches as one, or else all that share the column of labels."""
        names = self.of_stretches or self._with_the_labels()
        for name, error in self.problems.items():
            if name in names or (name in self._folder.text_splits and not isinstance(error, NoLabels)):
                raise error
        reading = _merged(self._folder, {x: self._opened[x].read(self.labels[x]) for x in names})
        unused = [f"{name}, which has other columns" for name in self.labels if name not in names]
        if unused := unused + list(map(str, self.problems.values())):
            reading.warnings.append(f"Not used: {len(unused):,} table(s), such as {unused[0]}.")
        return reading

    def _with_the_labels(self) -> list[str]:
        """Return the tables that have the one column of labels. One with a title for it outranks others."""
        unclear = [name for name, error in self.problems.items() if isinstance(error, UnclearLabels)]
        names = [*unclear, *self.labels]
        # A table of test files often lacks the labels, and its other columns must not stand in for them.
        names = [name for name in names if not self._is_of_tests(name)] or names
        names = [name for name in names if name in self.labels and self.labels[name].is_sure] or names
        if not names:
            raise self.problems[min(self.problems, key=lambda name: name.endswith(".txt"))]
        if names[0] in unclear:
            raise self.problems[names[0]]
        sources = {self.labels[name].source: name for name in names}
        if len(sources) > 1:
            places = " or ".join(f"{source} of {name}" for source, name in sources.items())
            raise InputError(f"{self._folder.root}: the labels could be {places}. Choose with --label-column")
        return [name for name, labels in self.labels.items() if labels.source in sources]

    def _is_of_tests(self, name: str) -> bool:
        first_path = next(filter(None, self._opened[name].paths), "")
        return (self._opened[name].split or self._folder.splits.split_of(first_path)) == "test"


def _merged(folder: _Folder, parts: dict[str, Reading]) -> Reading:
    """Return the readings of several tables as one. A file whose row has no split gets that of its folder."""
    first, *others = parts
    layout = parts[first].layout + (f"; and likewise {some(others)}" if others else "")
    merged = Reading(layout, [], tables=list(parts))
    classes, _ = spellings([entry.label for part in parts.values() for entry in part.entries], folder.root)
    entries: dict[object, tuple[Entry, str]] = {}  # each with the table that first gave it
    for name, part in parts.items():
        for typed in part.entries:
            split = typed.split or folder.splits.split_of(typed.path)
            entry = typed._replace(split=split, label=classes[typed.label])
            earlier, source = entries.setdefault(entry.key, (entry, name))
            if earlier.label != entry.label or len({earlier.split, split} - {""}) > 1:
                raise InputError(
                    f"{folder.root}: {source} and {name} disagree on {entry.path}. Give the right table, or "
                    "move the other away"
                )
            entries[entry.key] = earlier._replace(split=earlier.split or split), source
        merged.notes += part.notes
        merged.warnings += [warning for warning in part.warnings if warning not in merged.warnings]
        merged.missing += part.missing
    merged.entries = [entry for entry, _ in entries.values()]
    return merged
