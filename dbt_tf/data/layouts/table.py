"""Lists a table of files and labels, however a spreadsheet or a download has saved it."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.formats.tables import read_table
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.columns import LABEL_TITLES, Columns, plain, spellings
from dbt_tf.data.layouts.entries import Entry, Reading, examples_of, left_out, main_kind, some
from dbt_tf.data.layouts.finder import Finder, Locate, original_path
from dbt_tf.data.layouts.stretches import BadStretches, Times, labels_of_a_recording
from dbt_tf.data.names import FORMATS, SOUND, kind_of
from dbt_tf.data.screening import MAX_UNREADABLE_SHARE
from dbt_tf.utils.errors import InputError, shortened

_MOST_TITLES = 5
_FILE_TITLE = re.compile("file|path|image|img|name|audio|clip|id$")
_PATH_TITLE = re.compile(r"(file|image|img|photo|audio|clip|video) ?(name|path|url|file)?|path|url")
_JUDGED = 200  # how many rows are looked at to find the header and the column of files


class NotOfFiles(InputError):
    """No column names the files."""


@dataclass
class Table(Reading):
    """The reading of one table.

    Args:
        source: The column or columns that gave the labels, in words.
        titled: Whether the table itself calls those labels.
        missing: The files that it names, but that do not exist.
    """

    source: str = ""
    titled: bool = False
    missing: list[str] = field(default_factory=list)

    def require_files(self, file: Path) -> None:
        count, total = len(self.missing), len(self.missing) + len(self.entries)
        if count > min(max(2, MAX_UNREADABLE_SHARE * total), total - 1):
            raise InputError(
                f"{file}: {count:,} of its {total:,} files are not in or near its folder, such as "
                f"{self.missing[0]}"
            )
        self.warnings += left_out(self.missing, "that are listed but do not exist")


def list_table(file: Path, choices: Choices) -> Examples:
    choices.refuse(f"{file} is a table", "label_pattern", "ignore_tables")
    if kind_of(file.name):
        raise InputError(
            f"{file}: is one {kind_of(file.name)}. Expected a folder, or a table of files and labels"
        )
    table = read_labelled(file, Finder.near(file), choices)
    table.require_files(file)
    kind = main_kind(paths := [entry.path for entry in table.entries], file)
    table.notes += left_out([path for path in paths if kind_of(path) != kind], f"not of the {kind} formats")
    table.entries = [entry for entry in table.entries if kind_of(entry.path) == kind]
    return examples_of(file, table, choices.group)


def read_labelled(
    file: Path, finder: Finder, choices: Choices, known: Collection[str] = (), hint: str = ""
) -> Table:
    """Return an entry for each row of a table.

    Args:
        known: Classes from elsewhere, such as folders, by which an untitled column is recognised.
        hint: The split that the table's name or place speaks of.
    """
    locate: Locate
    if own := labels_of_a_recording(file, finder):
        titles, columns, path_at, locate = list[TextRow](), own, 0, _as_it_is
    else:
        titles, columns = _open(file, finder)
        path_at, locate = _path_column(columns, finder, choices.path_column)
    cells = columns.values(path_at)
    times = Times.of(columns, path_at)
    kinds = (kind_of(locate(cell, row, hint) or "") for cell, row in zip(cells, columns.rows, strict=True))
    if times and next(filter(None, kinds), None) != SOUND:
        times = None
    try:
        table = _read_rows(columns, path_at, locate, times, finder.root, choices, known, hint)
    except InputError as error:
        if times and (own or len(set(cells)) < len(cells)):
            raise BadStretches(str(error)) from error
        raise
    if own:
        table.layout = f"the stretches of {cells[0]} in {file.name}"
    table.notes += [
        f"Took line {title.line} as a remark: {shortened(' '.join(title.cells).strip())}" for title in titles
    ]
    return table


def _read_rows(
    columns: Columns,
    path_at: int,
    locate: Locate,
    times: Times | None,
    root: Path,
    choices: Choices,
    known: Collection[str],
    hint: str,
) -> Table:
    file = columns.file
    group_at = columns.named(choices.group) if choices.group else None
    taken = {path_at, *(times.without_labels(columns) if times else ())}
    others = [at for at in range(columns.width) if at not in taken and not _is_media(columns.values(at)[0])]
    split_at, splits = columns.splits([at for at in others if at in columns.filled])
    labels = columns.labels(
        [at for at in others if at not in (split_at, group_at)], choices.label_column, known
    )
    classes, warnings = spellings(labels.values, file)

    found: dict[int, Entry] = {}
    missing, repeated, unlabelled = [], [], []
    for number, row in enumerate(columns.rows):
        cell, split, typed = columns.values(path_at)[number], splits[number], labels.values[number]
        if not cell or "\n" in cell:
            raise row.error(
                "its path runs over several lines. Is a quote left open above?" if cell else "has no path"
            )
        if times and not classes[typed] and columns.values(path_at).count(cell) > 1:
            raise row.error("has no label. Give it one, or delete the row if its stretch is background")
        if not typed and (split or hint) != "test" and not choices.label_column:
            raise row.error("has no label. To leave such rows out, name the column with --label-column")
        if not (label := classes[typed]):
            unlabelled.append(f"{cell} ({typed or 'blank'})")
        elif (path := locate(cell, row, split or hint)) is None:
            missing.append(cell)
        else:
            group = "" if group_at is None else columns.values(group_at)[number]
            found[number] = Entry(split, label, path, group=group)

    spans = times.spans(columns, {n: root / entry.path for n, entry in found.items()}) if times else {}
    entries: dict[object, Entry] = {}
    for number, entry in found.items():
        entry = entry._replace(span=spans.get(number))
        if (earlier := entries.setdefault(entry.key, entry)) != entry:
            raise columns.rows[number].error(
                f"{entry.path} is listed before as {earlier.label!r}, for {earlier.split or 'train'}"
            )
        if earlier is not entry and not spans:  # Raven has a row for each view of a stretch
            repeated.append(entry.path)

    layout = f"the table {file.name}, with files in column {columns.name(path_at)}, labels in {labels.source}"
    layout += "" if split_at is None else f", splits in column {columns.name(split_at)}"
    notes = left_out(repeated, "that an earlier row has listed")
    if times and spans:
        layout += f", times in columns {columns.name(times.start)} and {columns.name(times.end)}"
    warnings += left_out(unlabelled, "whose label means that they have none (if it is a class, rename it)")
    return Table(layout, list(entries.values()), notes, warnings, labels.source, labels.titled, missing)


def files_named(file: Path, finder: Finder, choices: Choices) -> Iterator[str]:
    """Yield the existing files that a table names, whether or not its labels are clear."""
    _, columns = _open(file, finder)
    at, locate = _path_column(columns, finder, choices.path_column)
    for cell, row in zip(columns.values(at), columns.rows, strict=True):
        if cell and (path := locate(cell, row, "")):
            yield path


def _as_it_is(cell: str, row: TextRow, split: str) -> str:
    return cell


def _is_media(cell: str) -> bool:
    return bool(kind_of(cell) or kind_of(original_path(cell)))


def _open(file: Path, finder: Finder) -> tuple[list[TextRow], Columns]:
    """Return the lines that are remarks, such as a title above the header, and the columns."""
    for names_file in (_is_media, finder.knows):  # only ids without an ending need a search

        def is_data(cells: list[str]) -> bool:
            return sum(map(bool, cells)) > 1 and any(map(names_file, cells))  # noqa: B023

        rows = read_table(file, is_data)
        if (
            start := next((n for n, row in enumerate(rows[:_JUDGED]) if is_data(row.cells)), None)
        ) is not None:
            break
    else:
        raise NotOfFiles(
            f"{file}: expected rows of a path and a label, as in `cats/1.jpg,cat`. No cell names a file in "
            f"or near its folder, of {', '.join(FORMATS.values())}"
        )
    remarks = [row for row in rows[:start] if row.cells[0].startswith("#")]
    if remarks and remarks[-1] is rows[start - 1] and (len(remarks) == 1 or _has_label_title(remarks[-1])):
        remarks.pop()  # it may be the header
    remarks += [x for x in rows[start + 1 :][-1:] if plain(x.cells[0]) == "total"]
    rows, start = [x for x in rows if x not in remarks], sum(x not in remarks for x in rows[:start])
    # Rows whose file is missing may lie between the header and the first that is known to be data.
    leading = rows[: min(start, _MOST_TITLES)]
    wide = [n for n, row in enumerate(leading) if len(row.cells) >= len(rows[start].cells) - 1]
    full = [n for n in wide if sum(map(bool, rows[n].cells)) > 1]
    titled = [n for n in full if _has_label_title(rows[n])]
    at = next(iter(titled[::-1] or full[:: -1 if names_file is _is_media else 1]), None)
    titles = rows[: start if at is None else at + 1]
    for title in titles:
        if any(finder.exactly(file.parent, cell) for cell in title.cells if cell):
            raise title.error("names a file, but has no label or is of a format that cannot be read")
    if at is None:
        return titles + remarks, Columns([], rows[start:])
    return titles[:-1] + remarks, Columns(_lined_up(rows[at].cells, rows[at + 1 :]), rows[at + 1 :])


def _has_label_title(row: TextRow) -> bool:
    return not set(map(plain, row.cells)).isdisjoint(LABEL_TITLES)


def _lined_up(header: list[str], rows: list[TextRow]) -> list[str]:
    """Return the header with a title for each column. R leaves the first one out."""
    titled = max(at for at, title in enumerate(header, start=1) if title)
    if not (wide := [row for row in rows if any(row.cells[titled:])]):
        return header
    titled_files = kind_of(rows[0].cells[0]) and _FILE_TITLE.search(plain(header[0]))
    if len(wide) == len(rows) == len({row.cells[0] for row in rows}) and header[0] and not titled_files:
        return ["", *header]
    if plain(header[-1]) in LABEL_TITLES:
        raise wide[0].error("has more cells than the header. Put a label that holds the separator in quotes")
    return header


def _path_column(columns: Columns, finder: Finder, chosen: str | None) -> tuple[int, Locate]:
    """Return the column that names the most existing files, and the way to find them."""
    step = -(-len(columns.rows) // _JUDGED)
    among = [columns.chosen("--path-column", chosen)] if chosen else columns.filled
    with_ending = [at for at in among if any(map(_is_media, columns.values(at)[::step]))]
    ids = [at for at in among if at not in with_ending and not columns.is_index(at)]
    for kind in (with_ending, ids):
        ways = {at: finder.way_to(columns.file.parent, columns.values(at)[::step]) for at in kind}
        if most := max((count for _, count in ways.values()), default=0):
            best = {at: locate for at, (locate, count) in ways.items() if 2 * count > most}
            _require_agreement(columns, best, range(0, len(columns.rows), step) if kind is ids else [0])
            at, locate = next(iter(best.items()))
            if not chosen and all(map(str.isdecimal, filter(None, columns.values(at)))):
                _require_numbered_files(columns, at, finder)
            return at, locate
    example = columns.values((with_ending or among)[0])[0]
    raise NotOfFiles(f"{columns.file}: none of its files is in or near its folder, such as {example}")


def _require_agreement(columns: Columns, ways: dict[int, Locate], rows: Iterable[int]) -> None:
    """Refuse columns that name different files in any of these rows."""
    for number in rows if len(ways) > 1 else ():
        found = {locate(columns.values(at)[number], columns.rows[number], "") for at, locate in ways.items()}
        if len(found) > 1:
            raise InputError(
                f"{columns.file}: the columns {some(map(columns.name, ways))} each name files, and any could "
                "be the input. Choose with --path-column"
            )


def _require_numbered_files(columns: Columns, at: int, finder: Finder) -> None:
    """Refuse a column of numbers that may only count the rows. Those fit files such as `1.jpg` by chance."""
    doubts = [
        f"column {columns.name(other)} names files that are not there, such as {columns.values(other)[0]}"
        for other in columns.filled
        if not finder.knows(cell := columns.values(other)[0])
        and (_is_media(cell) or _PATH_TITLE.fullmatch(columns.title(other)))
        and other != at
    ]
    numbers = sorted(filter(None, columns.values(at)), key=float)
    doubts += [f"no file has the number {x}" for x in (numbers[0], numbers[-1]) if not finder.knows(x)]
    if doubts:
        raise InputError(
            f"{columns.file}: column {columns.name(at)} may only count the rows, as {doubts[0]}. If its "
            "numbers do name the files, say so with --path-column"
        )
