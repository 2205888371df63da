"""Paired runs of several methods on a user's own data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dbt_tf.recipes.defaults import FINETUNE, PRETRAINED
from dbt_tf.recipes.methods import BASELINE, DBT
from dbt_tf.runs.comparison import ComparisonFolder, Plan
from dbt_tf.training.cluster import require_one_host
from dbt_tf.training.own_data import OwnData, require_methods
from dbt_tf.training.running import dry_run, finish_all
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import locked, require_unlocked

if TYPE_CHECKING:
    from dbt_tf.reporting.page import Summary


class Series:
    """A run for each method and seed, in the job's folder. The baseline and DBT are always among them."""

    def __init__(self, data: OwnData, methods: Sequence[str], seeds: int) -> None:
        if seeds < 2:
            raise InputError(
                f"--seeds {seeds}: one seed gives no interval. Use 2 or more; a small gain takes 5 or more"
            )
        if data.job.preset == PRETRAINED:
            raise InputError(
                f"--preset {PRETRAINED}: its backbone is frozen, so all methods tie. Use {FINETUNE}"
            )
        require_methods(methods)
        self._data, self._folder = data, ComparisonFolder(data.job.folder.path)
        self._plan = Plan(data.name, list(dict.fromkeys([BASELINE, DBT, *methods])), seeds)
        self._folder.check(seeds)
        require_one_host()
        require_unlocked(self._folder.path)
        self._jobs = [
            replace(data.job, out=self._folder.run(method, seed).path, method=method, seed=seed)
            for seed in range(seeds)
            for method in self._plan.methods
        ]

    def dry_run(self) -> dict[str, object]:
        """Refuse now what would stop the series hours later, or leave it unpaired. Return the recipe."""
        data, jobs = self._data, self._jobs
        # New runs must pair with those that have begun, and so take their examples and their noise.
        data.read(max(jobs, key=lambda job: (job.has_begun, job.method != BASELINE)))
        for job in jobs:
            data.check(job)
        left = sum(not job.folder.finished() for job in jobs)
        recipe = dry_run(data, next(job for job in jobs if job.method == DBT), runs_to_time=left)
        if not recipe["validation_examples"]:
            raise InputError("validation_share=0: the verdict needs a validation split")
        shared = {key: value for key, value in recipe.items() if key not in ("method", "seed")}
        return shared | {"methods": self._plan.methods, "seeds": self._plan.seeds}

    def finish(self) -> Summary:
        """Make the runs that are not finished yet, and write the results and the report."""
        self.dry_run()
        from dbt_tf.reporting.summary import summarise_comparison
        from dbt_tf.runs.trained import Trained

        with locked(self._folder.path):
            self._folder.start(self._plan)
            finish_all(self._data, self._jobs)
            for job in self._jobs if self._data.tests_outside else ():
                self._data.score_outside(Trained.read(job.folder.path))
            return summarise_comparison(self._folder)


def default_folder(data: Path) -> Path:
    return Path("runs", f"compare-{data.resolve().stem.replace(':', '-')}")
