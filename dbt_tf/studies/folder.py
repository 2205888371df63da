"""A study's folder: its plan, and a file for each finished trial."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import claim_folder, read_json, write_json

FORMAT = 1


class Plan(NamedTuple):
    """The fields are those of `dbt_tf.study`, with each arm's arguments as JSON."""

    arms: dict[str, dict[str, Any]]
    seeds: list[int]
    metric: str
    lower_is_better: bool
    chance: float | None


class Outcome(NamedTuple):
    metrics: dict[str, float]
    seconds: float


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_file = path / "study.json"
        self.results = path / "results.json"
        self.rows = path / "rows.csv"
        self.report = path / "report.html"

    def plan(self) -> Plan:
        kinds: dict[str, Any] = {"arms": dict, "seeds": list, "metric": str, "lower_is_better": bool}
        found = read_json(self.plan_file, FORMAT, **kinds, chance=float | None)
        return Plan(*(found[name] for name in Plan._fields))

    def claim(self) -> None:
        claim_folder(self.path, self.plan_file.name, "arms", "seeds")

    def start(self, plan: Plan) -> None:
        """Write the plan, unless a finished trial would be dropped, or taken for another."""
        earlier = self.plan() if self.plan_file.exists() else plan
        for arm, arguments in earlier.arms.items():
            if not (done := [seed for seed in earlier.seeds if self._file(arm, seed).exists()]):
                continue
            if arm not in plan.arms or not set(done) <= set(plan.seeds):
                raise InputError(
                    f"out={self.path}: has finished trials of the arm {arm!r}, with the seeds {done}, and to "
                    "leave one out would bias the verdict. Keep them, or choose a new folder"
                )
            if plan.arms[arm] != arguments:
                raise InputError(
                    f"out={self.path}: its arm {arm!r} had the arguments {arguments}, and now has "
                    f"{plan.arms[arm]}. Give the arm a new name, or choose a new folder"
                )
        if plan != earlier:
            self.results.unlink(missing_ok=True)  # which shows a study to be finished
        write_json(self.plan_file, FORMAT, plan._asdict())

    def outcome(self, arm: str, seed: int) -> Outcome | None:
        if not (file := self._file(arm, seed)).exists():
            return None
        found = read_json(file, FORMAT, metrics=dict, seconds=float)
        if not all(isinstance(x, int | float | None) for x in found["metrics"].values()):
            raise InputError(f"{file}: damaged (a metric is no number)")
        return Outcome(
            {name: math.nan if x is None else x for name, x in found["metrics"].items()}, found["seconds"]
        )

    def keep(self, arm: str, seed: int, outcome: Outcome) -> None:
        """JSON has no NaN, so a value that is not finite is stored as null."""
        metrics = {name: x if math.isfinite(x) else None for name, x in outcome.metrics.items()}
        self._file(arm, seed).parent.mkdir(parents=True, exist_ok=True)
        write_json(self._file(arm, seed), FORMAT, {"metrics": metrics, "seconds": outcome.seconds})

    def _file(self, arm: str, seed: int) -> Path:
        return self.path / "trials" / arm / f"seed-{seed}.json"
