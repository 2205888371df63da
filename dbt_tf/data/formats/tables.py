"""Tables as spreadsheets and downloads save them: CSV with any separator, and JSON lines."""

import csv
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dbt_tf.data.formats.lists import Row
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size

MAX_BYTES = 256 << 20
ENDINGS = (".csv", ".tsv", ".txt", ".jsonl")

_SEPARATORS = ",;\t| "
_LINES_TO_JUDGE = 100
_REMEDIES = {
    r"\.(zip|tar|tgz|gz|bz2|xz|7z|rar)$": "is an archive. Unpack it, and give the folder",
    r"\.(xlsx?|xlsm|ods|numbers)$": "is a spreadsheet. Save it as CSV UTF-8",
    r"\.(parquet|arrow|npy|npz|h5|mat|pkl|json|xml)$": "is of a format that cannot be read. Expected image "
    "or sound files, in a folder per class or listed in a CSV",
}


def remedy(name: str) -> str | None:
    """What to do with a download that is neither a table nor a folder."""
    return next((text for ending, text in _REMEDIES.items() if re.search(ending, name.lower())), None)


def read_table(file: Path, is_data: Callable[[list[str]], bool]) -> list[Row]:
    """The rows that are not blank, split at the separator for which most are data."""
    if problem := remedy(file.name):
        raise InputError(f"{file}: {problem}")
    require_size(file, MAX_BYTES)
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix.lower() == ".jsonl":
            return _json_lines(file, text)
        head = "\n".join(text.lstrip().split("\n", _LINES_TO_JUDGE)[:_LINES_TO_JUDGE])
        counts = {x: sum(is_data(row.cells) for row in _split(file, head, x)) for x in _SEPARATORS}
        return _mended(file, text, max(counts, key=counts.__getitem__), is_data)
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: not UTF-8 text. Save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{file}: not a CSV file ({error})") from error


def _mended(file: Path, text: str, separator: str, is_data: Callable[[list[str]], bool]) -> list[Row]:
    """Tabs often come without quoting, and spaces without a thought for labels of several words."""
    rows = _split(file, text, separator)
    for row in rows:
        inner = [line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:]]
        if any(is_data(line.split(separator)) for line in inner):
            if separator == "\t":
                return _split(file, text, separator, csv.QUOTE_NONE)
            raise InputError(
                f"{file} line {row.line - len(inner)}: takes in the rows below it. Is a quote left open?"
            )
    data = [row.cells for row in rows[:_LINES_TO_JUDGE] if is_data(row.cells)]
    if (
        separator == " "
        and len({sum(map(bool, x)) for x in data}) > 1
        and all(is_data([x[0], "-"]) for x in data)
    ):
        return [row._replace(cells=[row.cells[0], " ".join(row.cells[1:]).strip()]) for row in rows]
    return rows


def _split(file: Path, text: str, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, quoting=quoting)
    rows = (Row(file, reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _json_lines(file: Path, text: str) -> list[Row]:
    """The keys make a header. A list of one value stands for that value."""
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError, RecursionError) as error:
                raise Row(file, number, []).error("is not one JSON object") from error

    def cell(value: object) -> str:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    return [
        Row(file, 0, keys),
        *(Row(file, n, [cell(x.get(key)) for key in keys]) for n, x in records.items()),
    ]
