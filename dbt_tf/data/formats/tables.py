"""Reads tables as spreadsheets and downloads save them: CSV with any separator, and JSON lines."""

import csv
import io
import json
import re
from collections.abc import Callable
from pathlib import Path

from dbt_tf.data.formats.lists import TextRow, split_cells
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size

MAX_BYTES = 256 << 20
ENDINGS = (".csv", ".tsv", ".txt", ".jsonl")

_SEPARATORS = ",;\t| "
_LINES_TO_JUDGE = 100
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # comes along from a chat or a README
_REMEDIES = {
    r"\.(zip|tar|tgz|gz|bz2|xz|7z|rar)$": "is an archive. Unpack it, and give the folder",
    r"\.(xlsx?|xlsm|ods|numbers)$": "is a spreadsheet. Save it as CSV UTF-8",
    r"\.(parquet|arrow|npy|npz|h5|mat|pkl|json|xml)$": "is of a format that cannot be read. Expected image "
    "or sound files, in a folder per class or listed in a CSV",
}


def remedy(name: str) -> str | None:
    """Return advice for a file whose ending shows an unsupported format, or None for any other file."""
    return next((text for ending, text in _REMEDIES.items() if re.search(ending, name.lower())), None)


def read_table(file: Path, is_data: Callable[[list[str]], bool]) -> list[TextRow]:
    """Return the rows that are not blank, split at the separator for which most of them pass `is_data`."""
    if problem := remedy(file.name):
        raise InputError(f"{file}: {problem}")
    require_size(file, MAX_BYTES)
    try:
        text = _CODE_FENCE.sub("", file.read_text(encoding="utf-8-sig"))
        if file.suffix.lower() == ".jsonl":
            return _json_lines(file, text)
        head = "\n".join(text.lstrip().split("\n", _LINES_TO_JUDGE)[:_LINES_TO_JUDGE])
        counts = {x: sum(is_data(row.cells) for row in _split(file, head, x)) for x in _SEPARATORS}
        titles = head.partition("\n")[0].replace(" ", "")  # which lack the decimal commas of the rows below
        return _split_and_repair(file, text, max(counts, key=lambda x: (counts[x], x in titles)), is_data)
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: not UTF-8 text. Save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{file}: not a CSV file ({error})") from error


def _split_and_repair(
    file: Path, text: str, separator: str, is_data: Callable[[list[str]], bool]
) -> list[TextRow]:
    """Return the rows, allowing for stray quotes among tabs, and for labels of several words among spaces."""
    rows = _split(file, text, separator)
    for row in rows:
        swallowed = [line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:]]
        if any(is_data(line.split(separator)) for line in swallowed):
            if separator == "\t":
                return _split(file, text, separator, quoted=False)
            raise InputError(
                f"{file} line {row.line - len(swallowed)}: takes in the rows below it. Is a quote left open?"
            )
    if separator == " ":
        sample = [row.cells for row in rows[:_LINES_TO_JUDGE] if is_data(row.cells)]
        is_ragged = len({sum(map(bool, cells)) for cells in sample}) > 1
        if is_ragged and all(is_data([cells[0], "-"]) for cells in sample):  # the path comes first
            return [row._replace(cells=[row.cells[0], " ".join(row.cells[1:]).strip()]) for row in rows]
    return rows


def _split(file: Path, text: str, separator: str, quoted: bool = True) -> list[TextRow]:
    rows = split_cells(io.StringIO(text), separator, quoted=quoted)
    return [TextRow(file, line, cells) for line, cells in rows if any(cells)]


def _json_lines(file: Path, text: str) -> list[TextRow]:
    """Return a header of all the keys, then a row per object. A list of one value stands for that value."""
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError) as error:
                raise TextRow(file, number, []).error("is not one JSON object") from error

    def cell(value: object) -> str:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [
        TextRow(file, number, [cell(record.get(key)) for key in keys]) for number, record in records.items()
    ]
    return [TextRow(file, 0, keys), *rows]
