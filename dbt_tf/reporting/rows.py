"""Writes rows as a table, JSON, CSV or Audacity's labels, as they come."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, tee
from typing import TextIO

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.text import printable

Value = str | bool | int | float | list[int] | list[float] | None
Records = Iterable[Mapping[str, Value]]

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)\s*[-=+@]")
_EMBEDDING_VALUES_SHOWN = 3
_LEAST_WIDTH = 9  # of a column whose values are yet to come


def answer_of(record: Mapping[str, Value]) -> str | None:
    """Return a record's person or label, if it has one."""
    answer = record.get("person", record.get("label"))
    return None if answer is None else str(answer)


def _table(records: Records, out: TextIO) -> None:
    """Write events as they come. Other rows wait for the last, so that their columns line up."""
    rows = iter(records)
    if (first := next(rows, None)) is None:
        return
    lines = (list(map(_table_cell, row.values())) for row in chain([first], rows))
    if "start" not in first:
        print(markdown(list(first), list(lines)), file=out)
        return
    widths = [max(_LEAST_WIDTH, len(name), len(_table_cell(value))) for name, value in first.items()]
    header = list(map(str.ljust, first, widths))
    print(markdown(header, []), file=out)
    for line in lines:
        print(markdown(header, [line]).rpartition("\n")[2], file=out)


def _table_cell(value: Value) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        if isinstance(value[0], int):  # a box
            return " ".join(map(str, value))
        start = " ".join(f"{x:+.3f}" for x in value[:_EMBEDDING_VALUES_SHOWN])
        return f"{start} ... ({len(value)} with --format json)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _json(records: Records, out: TextIO) -> None:
    """Write one array, with a record on each line."""
    before = "["
    for record in records:
        out.write(before + json.dumps(record))
        before = ",\n "
    out.write("[]\n" if before == "[" else "]\n")


def _csv(records: Records, out: TextIO) -> None:
    """Write a row for each record, with a column for each number of a box or an embedding."""
    ahead, rows = tee(records)
    if (first := next(ahead, None)) is None:
        return
    embeddings = (row["embedding"] for row in chain([first], ahead)) if "embedding" in first else ()
    size = next((len(embedding) for embedding in embeddings if isinstance(embedding, list)), 0)
    del ahead, embeddings  # or `tee` would keep every row for them
    titles = {"box": ["left", "top", "right", "bottom"], "embedding": [f"embedding_{n}" for n in range(size)]}
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(title for name in first for title in titles.get(name, [name]))
    for row in rows:
        cells: list[Value] = []
        for name, value in row.items():
            if name not in titles:
                cells.append(_csv_cell(value))
            elif value and isinstance(value, list):
                cells += value
            else:
                cells += [None] * len(titles[name])
        writer.writerow(cells)


def _csv_cell(value: Value) -> Value:
    if isinstance(value, str):
        text = printable(value)
        # The apostrophe keeps a spreadsheet from running the text as a formula.
        return f"'{text}" if _FORMULA.match(value) else text
    return str(value).lower() if isinstance(value, bool) else value


def _audacity(records: Records, out: TextIO) -> None:
    """Write a label track, which has no place for a file's name, nor for a row without an event."""
    for record in records:
        if record.get("start") is None:
            raise InputError(
                f"--format audacity: {record['file']} is no recording or video, and has no times"
            )
        if (answer := answer_of(record)) is not None:
            print(f"{record['start']:.6f}\t{record['end']:.6f}\t{printable(answer)}", file=out)


WRITERS: dict[str, Callable[[Records, TextIO], None]] = {
    "table": _table,
    "json": _json,
    "csv": _csv,
    "audacity": _audacity,
}


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table whose columns also line up as plain text."""
    lines = [[printable(cell).replace("|", r"\|") for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
