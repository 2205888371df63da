"""The study's scores, as a line of JSON for each finished run. Several processes may add to one file."""

from __future__ import annotations

import json
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.utils.environment import has_gpu
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_size
from experiments.study.design import Trial

FORMAT = 1
MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class Ledger:
    path: Path
    lines: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> Ledger:
        require_size(path, MAX_BYTES)
        lines: dict[str, dict[str, Any]] = {}
        for number, text in enumerate(path.read_bytes().splitlines(), start=1):
            if text.strip():
                line = _parse(text, where := f"{path}, line {number}")
                if lines.setdefault(line["run"], line) is not line:
                    raise InputError(f"{where}: repeats the run {line['run']}. Each counts once")
        return cls(path, lines)

    def scores(self, trial: Trial) -> dict[str, float] | None:
        """Fractions by names such as `test/accuracy`, if the trial has been made."""
        if (line := self.lines.get(trial.name)) is None:
            return None
        if line.get("recipe") != trial.fingerprint():
            raise InputError(f"{self.path}: its {trial.name} was made with other settings than the plan's")
        return line["scores"]


def append(path: Path, trial: Trial, scores: dict[str, float], **circumstances: Any) -> None:
    rounded = {name: round(value, 6) for name, value in scores.items()}
    line = {"format": FORMAT, "run": trial.name, "scores": rounded, "recipe": trial.fingerprint()}
    with path.open("a", encoding="ascii") as file:  # as one write, which no other process can split
        file.write(json.dumps(line | circumstances) + "\n")


def processor() -> str:
    """The kinds of GPU, or the CPU's widest instruction set. Runs repeat exactly only on one kind."""
    if has_gpu():
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return ", ".join(sorted(set(subprocess.check_output(query, text=True).splitlines())))
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return " ".join([platform.machine(), *found[-1:]])


def _parse(text: bytes, where: str) -> dict[str, Any]:
    try:
        line = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{where}: damaged ({error})") from error
    match line:
        case {"format": int(version)} if version > FORMAT:
            raise InputError(f"{where}: written in format {version} by a newer dbt-tf. Upgrade to read it")
        case {"format": int(), "run": str(), "scores": dict(scores)} if all(
            isinstance(value, int | float) and 0 <= value <= 1 for value in scores.values()
        ):
            return line
    raise InputError(f"{where}: damaged (expected a format, a run, and scores from 0 to 1)")
