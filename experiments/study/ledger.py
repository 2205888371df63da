"""The study's scores, as a line of JSON for each finished run. Several processes may add to one file."""

from __future__ import annotations

import json
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import numpy as np

from dbt_tf.utils.environment import has_gpu
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size
from experiments.study.design import Trial

FORMAT = 1
MAX_BYTES = 16 << 20


class Line(TypedDict):
    """The keys of a line that the study reads. `recipe` is the trial's fingerprint."""

    format: int
    run: str
    scores: dict[str, float]
    recipe: NotRequired[str]


@dataclass(frozen=True)
class Ledger:
    """The lines of a scores file, by the names of their runs."""

    path: Path
    lines: dict[str, Line]

    @classmethod
    def read(cls, path: Path) -> Ledger:
        """Read a scores file. Raise `InputError` if a line is damaged or repeats a run."""
        require_size(path, MAX_BYTES)
        lines: dict[str, Line] = {}
        for number, text in enumerate(path.read_bytes().splitlines(), start=1):
            if not text.strip():
                continue
            where = f"{path}, line {number}"
            line = _parse(text, where)
            if line["run"] in lines:
                raise InputError(f"{where}: repeats the run {line['run']}. Each counts once")
            lines[line["run"]] = line
        return cls(path, lines)

    def scores(self, trial: Trial) -> dict[str, float] | None:
        """Return a trial's scores, as fractions named like `test/accuracy`, or None if it has not run."""
        line = self.lines.get(trial.name)
        if line is None:
            return None
        if line.get("recipe") != trial.fingerprint():
            raise InputError(f"{self.path}: its {trial.name} was made with other settings than the plan's")
        return line["scores"]


def append(path: Path, trial: Trial, scores: dict[str, float], **metadata: object) -> None:
    """Add a trial's line to a scores file. `metadata`, such as the processor, is stored but never read."""
    rounded = {name: round(value, 6) for name, value in scores.items()}
    line = Line(format=FORMAT, run=trial.name, scores=rounded, recipe=trial.fingerprint())
    with path.open("a", encoding="ascii") as file:  # as one write, which no other process can split
        file.write(json.dumps({**line, **metadata}) + "\n")


def processor() -> str:
    """Return the names of the GPUs, or else the CPU's architecture and widest instruction set.

    Runs repeat exactly only on one kind of processor.
    """
    if has_gpu():
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.check_output(query, text=True).splitlines()
        return ", ".join(sorted(set(names)))
    instruction_sets = np.show_config(mode="dicts")["SIMD Extensions"].get("found")
    if not instruction_sets:
        return platform.machine()
    return f"{platform.machine()} {instruction_sets[-1]}"


def _parse(text: bytes, where: str) -> Line:
    """Return the content of one line. Raise `InputError`, naming `where`, if it is not valid."""
    try:
        line = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{where}: damaged ({error})") from error
    match line:
        case {"format": int(version)} if version > FORMAT:
            raise InputError(f"{where}: written in format {version} by a newer dbt-tf. Upgrade to read it")
        case {"format": int(), "run": str(), "scores": dict(scores)}:
            if all(isinstance(value, int | float) and 0 <= value <= 1 for value in scores.values()):
                return cast(Line, line)
    raise InputError(f"{where}: damaged (expected a format, a run, and scores from 0 to 1)")
