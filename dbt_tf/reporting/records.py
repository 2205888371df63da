"""Writes predictions as a table, JSON or CSV."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from dbt_tf.reporting.tables import markdown

Records = Iterable[dict[str, Any]]

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)\s*[-=+@]")
_SHOWN = 3


def _table(records: Records, out: TextIO) -> None:
    def cell(value: Any) -> str:
        if value is None or (isinstance(value, list) and isinstance(value[0], int)):
            return " ".join(map(str, value or ()))
        if isinstance(value, list):
            return f"{' '.join(f'{x:+.3f}' for x in value[:_SHOWN])} ... ({len(value)} with --format json)"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.3f}" if isinstance(value, float) else _printable(str(value))

    rows = list(records)
    print(markdown(list(rows[0]), [list(map(cell, row.values())) for row in rows]), file=out)


def _json(records: Records, out: TextIO) -> None:
    """One array, with a record on each line."""
    for number, record in enumerate(records):
        out.write((",\n " if number else "[") + json.dumps(record))
    out.write("]\n")


def _csv(records: Records, out: TextIO) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # the apostrophe keeps a spreadsheet from running the text as a formula
            return "'" * bool(_FORMULA.match(value)) + _printable(value)
        return str(value).lower() if isinstance(value, bool) else value

    records, writer = list(records), csv.writer(out, lineterminator="\n")
    size = max(len(record.get("embedding") or ()) for record in records)
    parts = {"box": ("left", "top", "right", "bottom"), "embedding": [f"embedding_{n}" for n in range(size)]}
    writer.writerow(title for name in records[0] for title in parts.get(name, [name]))
    for record in records:
        cells = (x or [None] * len(parts[name]) if name in parts else [x] for name, x in record.items())
        writer.writerow(cell(value) for values in cells for value in values)


def _printable(text: str) -> str:
    """A file's name may hold line ends, terminal codes, or bytes of no encoding."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


WRITERS: dict[str, Callable[[Records, TextIO], None]] = {"table": _table, "json": _json, "csv": _csv}
