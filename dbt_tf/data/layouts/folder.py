"""Lists a folder as it was downloaded: by its subfolders, by the tables in it, or by both if they agree."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats import tables
from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.columns import NoLabels, SeveralLabels, same_classes, spellings
from dbt_tf.data.layouts.entries import Entry, Reading, captured, examples_of, left_out, main_kind, some
from dbt_tf.data.layouts.finder import Finder
from dbt_tf.data.layouts.masks import without_masks
from dbt_tf.data.layouts.stretches import BadStretches, may_label_a_recording
from dbt_tf.data.layouts.table import NotOfFiles, Table, files_named, read_labelled
from dbt_tf.data.layouts.tree import SplitFolders, are_containers, read_tree, refuse_project_folders
from dbt_tf.data.names import FORMATS, SOUND, kind_of, split_in, words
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
        if packed := next((path for path in visible if tables.remedy(path) and ".json" not in path), None):
            raise InputError(f"{root / packed}: {tables.remedy(packed)}")
        rest = f", only other files such as {paths[0]}" if paths else ""
        raise InputError(f"{root}: holds no images ({FORMATS['image']}) or sound ({FORMATS['sound']}){rest}")
    kind = main_kind(visible, root)
    media = [path for path in visible if kind_of(path) == kind]
    folder = _Folder(root, without_masks(media), choices)
    texts = [] if choices.ignore_tables else [x for x in visible if x.lower().endswith(tables.ENDINGS)]
    texts.sort(key=lambda path: (path.count("/"), path))
    further = [x for x in texts[_MOST_TABLES:] if kind == SOUND and may_label_a_recording(root / x)]
    reading = folder.read(texts[:_MOST_TABLES] + further)

    others = sorted(set(paths) - {*media, *folder.used, *noise}, key=lambda x: (is_hidden(x), x))
    reading.notes[:0] = left_out(others, f"that are hidden or not of the {kind} formats ({FORMATS[kind]})")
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


def _unlisted_class(tree: Reading, listed: set[str]) -> str | None:
    """Return a class of which no file is `listed`, though most files are. It may be a project's `doc/`."""
    labels = [entry.label for entry in tree.entries if entry.path in listed]
    unlisted = {entry.label for entry in tree.entries} - set(labels)
    return min(unlisted) if unlisted and 2 * len(labels) > len(tree.entries) else None


class _Folder:
    """Weighs a folder's subfolders against its tables. `used` gathers the tables that had a say."""

    def __init__(self, root: Path, media: list[str], choices: Choices) -> None:
        self.root, self.media, self.choices = root, media, choices
        self.splits, self.finder = SplitFolders(media), Finder(root, lambda: media)
        self.used: list[str] = []

    def read(self, texts: list[str]) -> Reading:
        reading = (
            self._by_pattern(self.choices.label_pattern)
            if self.choices.label_pattern
            else self._by_either(texts)
        )
        if not reading.has_splits:
            self._apply_lists(reading, [path for path in texts if path not in self.used])
        if not reading.has_splits:
            reading.warnings += [
                f"{path} may hold a split, but is not used. For that, give a table with a column `split`."
                for path in texts
                if {"split", "partition"}.intersection(words(Path(path).stem))
            ][:1]
        return reading

    def _by_pattern(self, pattern: re.Pattern[str]) -> Reading:
        self.choices.refuse("--label-pattern gives the labels", "label_column", "path_column")
        labels = {path: captured(pattern, path) for path in self.media}
        entries = [Entry(self.splits.split_of(path), label, path) for path, label in labels.items() if label]
        notes = left_out(
            [path for path in labels if not labels[path]], "in whose path --label-pattern finds nothing"
        )
        return Reading(f"labels from the paths, by {pattern.pattern}", entries, notes)

    def _by_either(self, texts: list[str]) -> Reading:
        try:
            tree, no_tree = read_tree(self.root, self.media, self.splits), None
        except InputError as error:
            tree, no_tree = Reading("", []), error
        classes = {entry.label for entry in tree.entries}
        table, doubts = self._by_tables(texts, classes)
        insisted = bool(self.choices.label_column or self.choices.path_column)
        if table is None:
            doubt = next(iter(doubts.values()), None)
            if doubt and (insisted or are_containers(classes)):
                raise doubt
            if doubt and (folder := _unlisted_class(tree, self._named_by(doubts))):
                raise InputError(
                    f"{doubt}. Or if the folders are the classes, though no table names a file in {folder}/, "
                    "add --ignore-tables"
                )
            self.choices.refuse(f"no table in {self.root} names its files", "label_column", "path_column")
            if no_tree:
                raise no_tree
            refuse_project_folders(self.root, tree)
            if doubt:
                tree.notes.append(f"The folders give the classes, and not this table: {doubt}.")
            return tree

        by_folder = {entry.path: entry.label for entry in tree.entries}
        both = [entry for entry in table.entries if entry.path in by_folder]
        agree = same_classes([by_folder[x.path] for x in both], [x.label for x in both])
        listed = {entry.path for entry in table.entries}
        unlisted = _unlisted_class(tree, listed)
        insisted = insisted or table.has_spans  # a folder cannot say when
        if tree.entries and agree and not insisted and not unlisted:
            return self._joined(tree, table, {entry.label: by_folder[entry.path] for entry in both})
        if insisted or are_containers(classes):
            table.require_files(self.root / self.used[0])
            table.notes += left_out(
                [path for path in self.media if path not in listed], "that no table labels"
            )
            return table
        if table.titled or unlisted:
            why = f"names no file in {unlisted}/" if unlisted else "differs"
            raise InputError(
                f"{self.root}: the classes could be its folders ({some(sorted(classes), 3)}), or "
                f"{table.source} of {self.used[0]}, which {why}. For the folders, add --ignore-tables. "
                f"For the table, add --label-column, or give {self.root / self.used[0]}"
            )
        if len({entry.label for entry in table.entries}) < len(table.entries):  # or it only counts the rows
            tree.notes.append(
                f"The folders give the classes. For {table.source} of {self.used[0]}, add --label-column."
            )
        refuse_project_folders(self.root, tree)
        self.used = []
        return tree

    def _named_by(self, texts: Collection[str]) -> set[str]:
        """Return the files that these tables name, as far as they can be read."""
        named: set[str] = set()
        for path in texts:
            with suppress(InputError):
                named.update(files_named(self.root / path, self.finder, self.choices))
        return named

    def _by_tables(self, texts: list[str], classes: set[str]) -> tuple[Table | None, dict[str, InputError]]:
        """Return the tables that label files, as one. Without any, return the errors of the unclear ones."""
        found: dict[str, Table] = {}
        doubts: dict[str, InputError] = {}
        for path in texts:
            if "submission" in path.rpartition("/")[2].lower():  # its labels are placeholders
                continue
            name = path.rpartition("/")[2]
            hint = split_in(name) or self.splits.split_of(path)
            if hint and may_label_a_recording(self.root / path) and self.finder.knows(name.partition(".")[0]):
                hint = self.splits.split_of(path)  # test_site.txt is only named after test_site.wav
            try:
                table = read_labelled(self.root / path, self.finder, self.choices, classes, hint)
            except NotOfFiles:
                continue
            except BadStretches:
                raise
            except InputError as error:
                doubts[path] = error
                continue
            table.entries = [
                x._replace(split=x.split or hint or self.splits.split_of(x.path)) for x in table.entries
            ]
            if table.entries:
                found[path] = table
        order = sorted(doubts, key=lambda path: (split_in(path) == "test", not path.endswith(".csv")))
        if timed := {path: table for path, table in found.items() if table.has_spans}:
            return self._stretches(timed, [path for path in found if path not in timed], doubts), {}
        if not found or (
            doubts and not classes and all(x.entries[0].split == "test" for x in found.values())
        ):
            return None, {path: doubts[path] for path in order}

        # A table of test files often lacks the labels, and its other columns must not stand in for them.
        first = max(
            found, key=lambda x: (found[x].entries[0].split != "test", found[x].titled, len(found[x].entries))
        )
        rival = next((doubts[x] for x in order if isinstance(doubts[x], SeveralLabels)), None)
        clear = found[first].titled or split_in(first) == "train" or "label" in first.lower()
        if rival and are_containers(classes) and not clear:
            raise InputError(f"{rival}, which may also name {found[first].source} of {first}")
        self.used = [first, *(x for x in found if x != first and found[x].source == found[first].source)]
        faulty = [path for path in order if split_in(path) and not isinstance(doubts[path], NoLabels)]
        if faulty and are_containers(classes):
            raise doubts[faulty[0]]
        merged = self._merged([found[path] for path in self.used], strict=are_containers(classes))
        if merged is not None:
            merged.notes += [f"Not used: {doubts[path]}." for path in order[:3]]
        return merged, {}

    def _stretches(
        self, timed: dict[str, Table], whole: list[str], doubts: dict[str, InputError]
    ) -> Table | None:
        """Return all the tables of stretches as one, whatever each calls its labels."""
        self.used = list(timed)
        merged = self._merged(list(timed.values()), strict=True)
        assert merged is not None
        unused = [*(f"{path}, which gives no stretches" for path in whole), *doubts.values()]
        merged.warnings += [f"Not used: {len(unused):,} table(s), such as {x}." for x in unused[:1]]
        return merged

    def _merged(self, parts: list[Table], strict: bool) -> Table | None:
        merged = replace(parts[0], notes=[], warnings=[], missing=[])
        classes, _ = spellings([entry.label for part in parts for entry in part.entries], self.root)
        entries: dict[object, tuple[Entry, str]] = {}
        for name, part in zip(self.used, parts, strict=True):
            for entry in (x._replace(label=classes[x.label]) for x in part.entries):
                earlier, where = entries.setdefault(entry.key, (entry, name))
                if earlier.label != entry.label or len({earlier.split, entry.split} - {""}) > 1:
                    if not strict:
                        self.used = []
                        return None
                    raise InputError(
                        f"{self.root}: {where} and {name} disagree on {entry.path}. Give the right table, or "
                        "move the other away"
                    )
                entries[entry.key] = earlier._replace(split=earlier.split or entry.split), where
            merged.notes += part.notes
            merged.warnings += part.warnings
            merged.missing += part.missing
        merged.entries = [entry for entry, _ in entries.values()]
        if len(parts) > 1:
            merged.layout += f"; and likewise {some(self.used[1:])}"
        return merged

    def _joined(self, tree: Reading, table: Table, names: dict[str, str]) -> Reading:
        """Return the folders' classes, with the table's splits, groups, and labels for loose files."""
        entries, classes = {x.path: x for x in tree.entries}, {x.label for x in tree.entries}
        for listed in table.entries:
            if own := entries.get(listed.path):
                split = own.split if own.split not in ("", "train") else listed.split
                entries[own.path] = own._replace(split=split, group=listed.group)
            elif self.splits.split_of(listed.path) and names.get(listed.label, listed.label) in classes:
                entries[listed.path] = listed._replace(label=names.get(listed.label, listed.label))
        notes = tree.notes
        if len(entries) > len(tree.entries):
            notes = left_out([path for path in self.media if path not in entries], "that have no class")
        return Reading(f"{tree.layout}, with {some(self.used)}", list(entries.values()), notes, tree.warnings)

    def _apply_lists(self, reading: Reading, texts: list[str]) -> None:
        """Take the splits from lists of names, such as `validation_list.txt`."""
        lists = {path: split for path in texts if (split := split_in(path.rpartition("/")[2]))}
        paths, splits, used = {entry.path for entry in reading.entries}, dict[str, str](), {}
        for name, split in lists.items():
            for path in paths.intersection(self._listed(self.root / name, split)):
                used[name] = split
                if splits.setdefault(path, split) != split:
                    reading.warnings.append(
                        f"The lists {some(used)} give no split, as they disagree on {path}."
                    )
                    return
        if not set(used.values()) - {"train"} or ("train" not in used.values() and splits.keys() == paths):
            return
        if "train" in used.values():
            reading.notes += left_out(sorted(paths - splits.keys()), "that no split's list names")
            reading.entries = [entry for entry in reading.entries if entry.path in splits]
        reading.entries = [entry._replace(split=splits.get(entry.path, "train")) for entry in reading.entries]
        reading.layout += f", split by {some(used)}"
        self.used += used

    def _listed(self, file: Path, split: str) -> list[str | None]:
        with suppress(InputError):  # then it is no such list, and is counted among the other files
            rows: list[TextRow] = tables.read_table(file, lambda cells: self.finder.knows(cells[0]))
            locate, _ = self.finder.way_to(
                file.parent, [row.cells[0] for row in rows[:: len(rows) // 200 + 1]]
            )
            return [locate(row.cells[0], row, split) for row in rows]
        return []
