"""A comparison's folder: its plan, and a run for each method and seed. Imports no TensorFlow."""

from pathlib import Path
from typing import Any, NamedTuple

from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import claim_folder, read_json, write_json

FORMAT = 1


class Plan(NamedTuple):
    title: str
    methods: list[str]
    seeds: int


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_file = path / "comparison.json"
        self.results = path / "results.json"
        self.report = path / "report.html"

    def run(self, method: str, seed: int) -> RunFolder:
        return RunFolder(self.path / method / f"seed-{seed}")

    def plan(self) -> Plan:
        found = read_json(self.plan_file, FORMAT, title=str, methods=list, seeds=int)
        return Plan(found["title"], found["methods"], found["seeds"])

    def check(self, seeds: int) -> None:
        """Refuses other people's files, and a number of seeds that would drop a finished run."""
        claim_folder(self.path, self.plan_file.name, "methods", "seeds")
        finished = (
            path.parent.name.removeprefix("seed-") for path in self.path.glob("*/seed-*/results.json")
        )
        if (needed := 1 + max((int(x) for x in finished if x.isdecimal()), default=-1)) > seeds:
            raise InputError(
                f"--seeds {seeds}: {self.path} has finished runs of {needed} seeds, and to leave one out "
                f"would bias the verdict. Give --seeds {needed} or more, or choose a new --out"
            )

    def start(self, plan: Plan) -> None:
        """Write the plan. The results of another plan no longer hold, and are deleted."""
        if self.plan_file.exists() and self.plan() == plan:
            return
        write_json(self.plan_file, FORMAT, plan._asdict())
        self.results.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> None:
        write_json(self.results, FORMAT, results)
