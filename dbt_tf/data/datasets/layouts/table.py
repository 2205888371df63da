"""Lists a CSV of paths and labels, however a spreadsheet has saved it."""

import csv
import io
import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from dbt_tf.data.datasets.listing import (
    FORMATS,
    SPLITS,
    Entry,
    Listing,
    composed,
    kind_of,
    left_out,
    main_kind,
)
from dbt_tf.data.formats.lists import Row
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size

MAX_BYTES = 256 << 20

_SEPARATORS = ",;\t| "
_LINES_TO_JUDGE = 100
_MOST_TITLES = 5
_LABEL_TITLES = ("label", "labels", "class", "class name", "category", "target", "speaker")
_SPLIT_TITLES = ("split", "set", "subset")


def list_table(file: Path, passed_over: Sequence[Path] = ()) -> Listing:
    """Paths are relative to the CSV's folder, or absolute. Up to three columns need no header."""
    rows = _read(file)
    start = next((n for n, row in enumerate(rows[: _MOST_TITLES + 1]) if _is_data(row.cells)), None)
    if start is None:
        raise InputError(
            f"{file}: expected rows of a path and a label, as in `cats/1.jpg,cat`. The path must end in the "
            f"extension of one of {', '.join(FORMATS.values())}"
        )
    titles, rows = rows[:start], rows[start:]
    for title in titles:
        if any(_find(file.parent, cell).is_file() for cell in title.cells if cell):
            raise title.error("names a file, but has no label or is of a format that cannot be read")
    path_at, label_at, split_at = _columns(titles, rows)

    entries: dict[str, Entry] = {}
    repeated = []
    for row in rows:
        path, label = _cell(row, path_at, "path").replace("\\", "/"), composed(_cell(row, label_at, "label"))
        typed = "train" if split_at is None else _cell(row, split_at, "split")
        if (split := SPLITS.get(typed.lower())) is None:
            raise row.error(f"the split must be train, val or test, not {typed!r:.40}")
        found = _find(file.parent, path)
        path = (found.relative_to(file.parent) if found.is_relative_to(file.parent) else found).as_posix()
        if (earlier := entries.get(path)) and earlier != (split, label, path):
            raise row.error(f"{path} is listed before as {earlier.label!r}, for {earlier.split}")
        repeated += [path] * bool(earlier)
        entries[path] = Entry(split, label, path)
    _refuse_near_labels(file, {entry.label for entry in entries.values()})

    kind = main_kind(entries, file)
    notes = left_out([path for path in entries if kind_of(path) != kind], f"not of the {kind} formats")
    notes += left_out(repeated, "that an earlier row has listed")
    notes += [
        f"Took line {title.line} as a title: {' '.join(title.cells).strip():.60}" for title in titles[:-1]
    ]
    return Listing.of_files(
        file, file.parent, (x for x in entries.values() if kind_of(x.path) == kind), notes
    )


def _read(file: Path) -> list[Row]:
    """Splits at the separator that makes the most rows of a path and something more."""
    require_size(file, MAX_BYTES)
    try:
        text = file.read_text(encoding="utf-8-sig")
        head = text.lstrip().split("\n", _LINES_TO_JUDGE)[:_LINES_TO_JUDGE]
        counts = {
            x: sum(_is_data(row.cells) for row in _split(file, "\n".join(head), x)) for x in _SEPARATORS
        }
        return _split(file, text, max(counts, key=counts.__getitem__))
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: not UTF-8 text. Save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{file}: not a CSV file ({error})") from error


def _split(file: Path, text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = (Row(file, reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _is_data(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(kind_of, cells))


def _columns(titles: list[Row], rows: list[Row]) -> tuple[int, int, int | None]:
    """Where the path, the label and any split are."""
    first = rows[0]
    header = [" ".join(cell.lower().replace("_", " ").split()) for cell in titles[-1].cells] if titles else []
    paths = [at for at, cell in enumerate(first.cells) if kind_of(cell)]
    if len(paths) > 1:
        raise first.error(f"has {len(paths)} paths, and any could be the input. Keep one such column")
    filled = Counter(at for row in rows for at, cell in enumerate(row.cells) if cell)
    others = sorted(filled.keys() - set(paths))
    width = max(len(header), len(first.cells))
    if wide := next((row for row in rows if any(row.cells[width:])), None):
        raise wide.error(
            "has more cells than the rows above. Put a path or label that holds the separator in quotes"
        )

    def titled(names: tuple[str, ...]) -> list[int]:
        return [at for at in others if at < len(header) and header[at] in names]

    def holds_splits(at: int) -> bool:
        return all("".join(row.cells[at : at + 1]).lower() in SPLITS for row in rows)

    splits = titled(_SPLIT_TITLES) or ([at for at in others if holds_splits(at)] if len(others) > 1 else [])
    labels = titled(("label",)) or titled(_LABEL_TITLES) or [at for at in others if at not in splits]
    if len(labels) != 1:
        raise InputError(
            f"{first.path}: {len(labels)} columns could be the label. Title the right one `label` in a "
            "header row"
        )
    return paths[0], labels[0], splits[0] if splits else None


def _cell(row: Row, at: int, what: str) -> str:
    if not (cell := "".join(row.cells[at : at + 1])):
        raise row.error(f"has no {what}")
    if "\n" in cell:
        raise row.error(f"its {what} runs over several lines. Is a quote left open above?")
    return cell


def _refuse_near_labels(file: Path, labels: set[str]) -> None:
    """One class typed in two ways would quietly become two."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        if (other := seen.setdefault(" ".join(label.casefold().split()), label)) != label:
            raise InputError(
                f"{file}: the labels {other!r} and {label!r} may be one class or two. Spell them alike, or "
                "make them differ in more than letter case and spaces"
            )


def _find(folder: Path, path: str) -> Path:
    """The file as Windows or macOS would find it, in any letter case. As given, if that leaves doubt."""
    if os.path.exists(given := folder / path):
        return given
    for part in PurePosixPath(path).parts:
        alike = (
            [part] if os.path.exists(folder / part) else _spellings(folder).get(composed(part).casefold(), [])
        )
        if len(alike) != 1:
            return given
        folder /= alike[0]
    return folder


@cache
def _spellings(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in os.listdir(folder) if folder.is_dir() else ():
        found.setdefault(composed(name).casefold(), []).append(name)
    return found
