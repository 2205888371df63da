"""A comparison's folder: its plan, and a run for each method and seed. Imports no TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_tf.errors import InputError
from dbt_tf.files import claim_folder, read_json, write_json
from dbt_tf.training.run_folder import RunFolder

FORMAT = 1
PLAN = "comparison.json"


@dataclass(frozen=True)
class ComparisonFolder:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    def run(self, method: str, seed: int) -> RunFolder:
        return RunFolder(self.path / method / f"seed-{seed}")

    def plan(self) -> dict[str, Any]:
        return read_json(self.path / PLAN, FORMAT, title=str, methods=list, seeds=int)

    def check(self, seeds: int) -> None:
        """Refuses other people's files, and a number of seeds that would drop a finished run."""
        claim_folder(self.path, PLAN)
        finished = (
            path.parent.name.removeprefix("seed-") for path in self.path.glob("*/seed-*/results.json")
        )
        if (needed := 1 + max((int(x) for x in finished if x.isdecimal()), default=-1)) > seeds:
            raise InputError(
                f"--seeds {seeds}: {self.path} has finished runs of {needed} seeds, and to leave one out "
                f"would bias the verdict. Give --seeds {needed} or more, or choose a new --out"
            )

    def start(self, title: str, methods: list[str], seeds: int) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / PLAN, FORMAT, {"title": title, "methods": methods, "seeds": seeds})
        self.results.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> None:
        write_json(self.results, FORMAT, results)
