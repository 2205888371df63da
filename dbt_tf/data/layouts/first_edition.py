"""Lists data as the first release did, for the runs that it began. See `utils.editions`.

It checks little. That release has checked the data, and the run's fingerprint shows whether it is the same.
"""

from pathlib import Path

from dbt_tf.data.formats.first_edition import lists, reads
from dbt_tf.data.formats.image_files import header_problem
from dbt_tf.data.formats.sound_files import header
from dbt_tf.data.formats.tables import read_table
from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.layouts.columns import LABEL_TITLES, SPLIT_TITLES, Columns
from dbt_tf.data.layouts.entries import Entry, Listing, Reading, composed, main_kind
from dbt_tf.data.layouts.finder import Finder
from dbt_tf.data.layouts.folder import files_in
from dbt_tf.data.names import SOUND, SPLITS, kind_of, shared_depth
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError


def list_as_then(data: Path, choices: Choices) -> Listing:
    choices.refuse("--out holds a run of the first release, which keeps its own reading and split")
    root = data if data.is_dir() else data.parent
    entries = _tree(data, choices) if data.is_dir() else _table(data)
    reading = Reading("as the first release read it", [x for x in entries if reads(root / x.path)])
    listing = Listing.of_files(data, root, reading)
    try:
        with editions.reading_as(editions.CURRENT):
            now = list_data(data, choices)
        change = "" if _rows(now) == _rows(listing) else f"{len(now.labels):,} files, as {now.layout}"
    except InputError as error:
        change = f"none: {error}"
    if change:
        reading.warnings.append(
            f"This run keeps the first release's reading of its data, with {len(listing.labels):,} files. "
            f"That has been corrected, and a run in a new --out would get {change}."
        )
    return listing


def _rows(listing: Listing) -> set[tuple[str, str, str]]:
    names = map(listing.files.name, range(len(listing.labels)))
    return {row for row in zip(listing.splits, listing.labels, names, strict=True) if _opens(Path(row[2]))}


def _opens(path: Path) -> bool:
    try:
        return bool(header(path)) if kind_of(path.name) == SOUND else not header_problem(path)
    except InputError:
        return False


def _tree(root: Path, choices: Choices) -> list[Entry]:
    media = list(filter(lists, files_in(root, choices.passed_over)))
    kind = main_kind(media, root)
    rows = [path.split("/") for path in media if kind_of(path) == kind]
    depth = shared_depth(row[:-1] for row in rows)
    train = [row for row in rows if len(row) > depth + 1 and SPLITS.get(row[depth].lower()) == "train"]
    if train and 2 * sum(len(row) > depth + 2 for row in train) >= len(train):
        rows = [row for row in rows if len(row) > depth + 2 and row[depth].lower() in SPLITS]
        return [Entry(SPLITS[row[depth].lower()], composed(row[depth + 1]), "/".join(row)) for row in rows]
    return [Entry("", composed(row[depth]), "/".join(row)) for row in rows if len(row) > depth + 1]


def _table(file: Path) -> list[Entry]:
    def is_data(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(map(kind_of, cells))

    rows = read_table(file, is_data)
    if (start := next((n for n, row in enumerate(rows) if is_data(row.cells)), None)) is None:
        return []
    columns, finder = Columns(rows[start - 1].cells if start else [], rows[start:]), Finder.near(file)
    path_at = next(at for at, cell in enumerate(rows[start].cells) if kind_of(cell))
    others = [at for at in columns.filled if at != path_at]

    def titled(*titles: str) -> list[int]:
        return [at for at in others if columns.title(at) in titles]

    worded = [
        at for at in others if len(others) > 1 and {x.lower() for x in columns.values(at)} <= SPLITS.keys()
    ]
    splits = titled(*SPLIT_TITLES) or worded
    labels = titled("label") or titled(*LABEL_TITLES) or [at for at in others if at not in splits]
    entries = {}
    for number, cell in enumerate(columns.values(path_at) if labels else ()):
        if (path := finder.exactly(file.parent, cell)) and lists(Path(path).name):
            split = SPLITS.get(columns.values(splits[0])[number].lower(), "") if splits else ""
            entries[path] = Entry(split, composed(columns.values(labels[0])[number]), path)
    kind = main_kind(list(entries), file)
    return [entry for entry in entries.values() if kind_of(entry.path) == kind]
