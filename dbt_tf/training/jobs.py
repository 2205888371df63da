"""From a run's flags to a finished run, for the paper's experiments and a user's own data alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import cluster
from dbt_tf.utils import editions
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within, require_unlocked
from dbt_tf.utils.progress import duration, say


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

    def reading(self) -> AbstractContextManager[None]:
        """A run that has begun keeps the rules by which its data was read."""
        return editions.reading_as(editions.edition_of(self.folder.earlier() if self.out else None))

    def changes(self, preset: Recipe) -> dict[str, Any]:
        return {**preset.parse(list(self.settings)), "method": self.method, "seed": self.seed}

    def seeded(self, folder: Path, seeds: int) -> list[Job]:
        return [replace(self, seed=seed, out=folder / f"seed-{seed}") for seed in range(seeds)]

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
        """Reads the data, resolves the recipe for it, and returns the `Task`."""

    def dry_run(self, job: Job, runs_to_time: int = 0) -> dict[str, Any]:
        """Makes every check that needs no training, and returns the recipe with the counts.

        Args:
            runs_to_time: Says how long so many runs like this one will take.
        """
        cluster.place()
        with job.reading():
            return self._dry_run(job, self.open(job), runs_to_time)

    def _dry_run(self, job: Job, task: Any, runs_to_time: int) -> dict[str, Any]:
        from dbt_tf.data.pipeline.python_calls import reader_errors
        from dbt_tf.training import assembly, loop
        from dbt_tf.training.devices import Devices
        from dbt_tf.training.estimate import estimate_seconds

        model = loop.prepare(task, job.out, devices := Devices.local())
        with reader_errors():
            next(iter(assembly.replica_batches(task, range(1), replicas=1)))
            if runs_to_time:
                seconds = estimate_seconds(task, model, devices)
                say(
                    f"{runs_to_time} run(s) of about {duration(seconds)} each: expect about "
                    f"{duration(runs_to_time * seconds)} in all, on {devices}"
                )
        unused = task.recipe.unused()
        return {key: x for key, x in task.recipe.as_json().items() if key not in unused} | task.counts()

    def run(self, job: Job) -> Any:
        """Trains, and writes the report. Returns the `Outcome`, or None on a host that is no chief."""
        folder, place, devices = job.folder, cluster.place(), None
        if place.number == 0:
            require_unlocked(folder.path)
        if place.hosts > 1:
            start_tensorflow()
            from dbt_tf.training.devices import Devices

            devices = Devices.joined(place)
        with job.reading():
            return self._train(job, self.open(job), devices)

    def finish(self, job: Job) -> None:
        """As `run`, but leaves a run alone that has made all its steps and was scored on this data."""
        cluster.require_one_host()
        require_unlocked(job.folder.path)
        with job.reading():
            folder, task = job.folder, self.open(job)
            import keras

            folder.check_data(task.fingerprints, task.counts())
            done = folder.finished()
            whole = done and done["steps"] == task.recipe.steps and done.get("scored_on") == task.scored_on()
            if not (whole and folder.report.exists()):
                self._train(job, task)
                keras.utils.clear_session()  # or each of many runs would leave its graphs in memory

    def finish_all(self, jobs: Sequence[Job]) -> None:
        """Goes seed by seed, so that an interrupted series has whole pairs."""
        for job in jobs:
            self.check(job)
        for number, job in enumerate(sorted(jobs, key=lambda job: job.seed), start=1):
            say(f"run {number} of {len(jobs)}: {job.out}")
            self.finish(job)

    def _train(self, job: Job, task: Any, devices: Any = None) -> Any:
        from dbt_tf.reporting.report import refresh_report
        from dbt_tf.training import loop
        from dbt_tf.training.devices import gpus

        if job.preset.startswith(("paper", "large")) and not gpus():
            say(
                f"warning: no GPU was found, and --preset {job.preset} is meant for one. On a CPU, try "
                "--preset small. If there is a GPU, dbt-tf doctor looks for the cause"
            )
        if (run := loop.run(self.name, task, job.folder.path, devices)) is None:
            return None
        for warning in run.results["warnings"]:
            say(f"warning: {warning}")
        return refresh_report(run.path)


def resolve_recipe(preset: Recipe, changes: dict[str, Any], examples: int, out: Path | None) -> Recipe:
    """The one place where a run gets its recipe. It is checked against any run that `out` already holds."""
    if out is None or (stored := RunFolder(out).earlier()) is None:
        return preset.resolve(changes, examples)
    recipe = preset.resolve(changes, examples, earlier := stored["recipe"])
    RunFolder(out).check_recipe(recipe)
    if recipe.steps > earlier.steps and recipe.decay_at:
        say(
            f"warning: {out} was made for {earlier.steps:,} steps, and keeps its schedule: the learning rate "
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
