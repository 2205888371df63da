"""Reads the scores of our own study, such as docs/results.jsonl: a line of JSON for each finished run."""

import json
import re
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size

_FORMAT = 1
_MAX_BYTES = 16 << 20
_RUN_NAME = re.compile(r"[^/]+/[^/]+/[^/]+/seed-\d+")


class Line(TypedDict):
    """The keys of a line that are read.

    Args:
        run: Its name, as `STAGE/PROBLEM/ARM/seed-N`.
        scores: Fractions, under names such as `test/accuracy`.
        recipe: The fingerprint of its settings.
    """

    format: int
    run: str
    scores: dict[str, float]
    recipe: NotRequired[str]


def read_ledger(path: Path) -> dict[str, Line]:
    """Return the lines by the names of their runs. Raise `InputError` if one is damaged or repeats a run."""
    require_size(path, _MAX_BYTES)
    lines: dict[str, Line] = {}
    for number, text in enumerate(path.read_bytes().splitlines(), start=1):
        if not text.strip():
            continue
        where = f"{path}, line {number}"
        line = _parse(text, where)
        if line["run"] in lines:
            raise InputError(f"{where}: repeats the run {line['run']}. Each counts once")
        lines[line["run"]] = line
    return lines


def _parse(text: bytes, where: str) -> Line:
    try:
        line = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{where}: damaged ({error})") from error
    match line:
        case {"format": int(version)} if version > _FORMAT:
            raise InputError(f"{where}: written in format {version} by a newer dbt-tf. Upgrade to read it")
        case {"format": int(), "run": str(run), "scores": dict(scores)} if _RUN_NAME.fullmatch(run):
            if all(isinstance(value, int | float) and 0 <= value <= 1 for value in scores.values()):
                return cast(Line, line)
    raise InputError(f"{where}: damaged (expected a format, a run's name, and scores from 0 to 1)")
