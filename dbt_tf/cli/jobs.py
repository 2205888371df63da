"""From a run's flags to a finished run, for the paper's experiments and a user's own data alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_tf.errors import InputError
from dbt_tf.files import is_within
from dbt_tf.progress import say
from dbt_tf.training.recipe import Recipe
from dbt_tf.training.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    """One run, as its flags give it. `settings` are `key=value` texts."""

    data: Path
    noise: tuple[Path, ...]
    out: Path | None
    method: str = "dbt"
    preset: str = "paper"
    seed: int = 0
    settings: tuple[str, ...] = ()

    @property
    def folder(self) -> RunFolder:
        if self.out is None:
            raise InputError("--out is required, unless this is a --dry-run")
        return RunFolder(self.out)

    def flags(self) -> list[str]:
        named: list[tuple[str, object]] = [("data", self.data)]
        named += [*(("noise", path) for path in self.noise), ("out", self.out)]
        named += [("method", self.method), ("preset", self.preset), ("seed", self.seed)]
        flags = [word for name, value in named for word in (f"--{name}", str(value))]
        return [*flags, "--set", *self.settings] if self.settings else flags


class Trainer(ABC):
    """Turns jobs into tasks, and hands those to the run loop."""

    name: str

    @abstractmethod
    def check(self, job: Job) -> Any:
        """Refuses a wrong job, without the work of opening it."""

    @abstractmethod
    def open(self, job: Job) -> Any:
        """The task, with its final recipe."""

    def rehearse(self, job: Job) -> dict[str, Any]:
        """Makes every check that needs no training, and returns the recipe with the counts."""
        task = self.open(job)
        from dbt_tf.training import assembly, loop

        loop.prepare(task, job.out, assembly.choose_strategy())
        return {**task.recipe.as_json(), **task.counts()}

    def run(self, job: Job) -> Any:
        """Trains or resumes, and returns the `Outcome`."""
        folder, task = job.folder, self.open(job)
        from dbt_tf.training import loop

        return loop.run(self.name, task, folder.path)

    def finish(self, job: Job) -> None:
        """As `run`, but leaves a run alone that has made all its steps and was scored on this data."""
        folder, task = job.folder, self.open(job)
        import keras

        from dbt_tf.training import loop

        folder.check_data(task.fingerprints)
        done = folder.finished()
        whole = done and done["steps"] == task.recipe.steps and done.get("scored_on") == task.scored_on()
        if not (whole and folder.report.exists()):
            loop.run(self.name, task, folder.path)
            keras.utils.clear_session()  # or each of many runs would leave its graphs in memory

    def finish_all(self, jobs: Sequence[Job]) -> None:
        """Goes seed by seed, so that an interrupted series has whole pairs."""
        for job in jobs:
            self.check(job)
        for number, job in enumerate(sorted(jobs, key=lambda job: job.seed), start=1):
            say(f"run {number} of {len(jobs)}: {job.out}")
            self.finish(job)


def resolve_recipe(preset: Recipe, job: Job, examples: int = 0) -> Recipe:
    """The preset with the job's settings, checked against any run that its folder already holds."""
    changes = {**preset.parse(list(job.settings)), "method": job.method, "seed": job.seed}
    if job.out is None or (earlier := RunFolder(job.out).earlier()) is None:
        return preset.resolve(changes, examples=examples)
    recipe = preset.resolve(changes, earlier["recipe"], examples)
    RunFolder(job.out).check_recipe(recipe)
    if examples and recipe.steps > (planned := earlier["recipe"]["steps"]) and recipe.decay_at:
        say(
            f"warning: {job.out} was made for {planned:,} steps, and keeps its schedule: the learning rate "
            f"falls at steps {', '.join(map(str, recipe.decay_at))}. "
            f"For one that suits {recipe.steps:,}, choose a new --out"
        )
    return recipe


def check_noise(job: Job) -> None:
    for noise in job.noise:
        if not noise.exists():
            raise InputError(f"--noise {noise}: no such folder")
        if sum(is_within(noise, other) for other in job.noise) > 1:
            raise InputError(f"--noise {noise}: is given twice, or lies within another --noise")
