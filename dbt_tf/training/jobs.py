"""The one path from a run's flags to a finished run, for the paper's experiments and a user's data alike.

Nothing here imports TensorFlow until the flags and the paths have been checked.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dbt_tf.data.layouts import Choices
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import cluster
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within, require_unlocked
from dbt_tf.utils.progress import say, warn

if TYPE_CHECKING:
    from dbt_tf.data.examples import Examples
    from dbt_tf.runs.trained import Trained
    from dbt_tf.training.devices import Devices
    from dbt_tf.training.tasks.task import Task

_MOST_LENGTHENING = 1.5  # of a run whose learning rate decays

Changes = dict[str, object]  # new values of settings, by their names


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
    choices: Choices = field(default_factory=Choices)

    @property
    def folder(self) -> RunFolder:
        if self.out is None:
            raise InputError("--out is required, unless this is a --dry-run")
        return RunFolder(self.out)

    @property
    def has_begun(self) -> bool:
        return self.out is not None and self.folder.earlier() is not None

    @property
    def named_settings(self) -> dict[str, str]:
        """The settings' texts by their names, before any is checked."""
        parts = (text.partition("=") for text in self.settings)
        return {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in parts}

    def changes(self, preset: Recipe) -> Changes:
        return {**preset.parse(list(self.settings)), "method": self.method, "seed": self.seed}

    def seeded(self, folder: Path, seeds: int) -> list[Job]:
        """Return a copy of the job for each of the first `seeds` seeds, with its run within `folder`."""
        return [replace(self, seed=seed, out=folder / f"seed-{seed}") for seed in range(seeds)]

    def flags(self) -> list[str]:
        named: list[tuple[str, object]] = [("data", self.data)]
        named += [*(("noise", path) for path in self.noise), ("out", self.out)]
        named += [("method", self.method), ("preset", self.preset), ("seed", self.seed)]
        flags = [word for name, value in named for word in (f"--{name}", str(value))]
        return [*flags, "--set", *self.settings] if self.settings else flags

    def check_noise(self) -> None:
        for noise in self.noise:
            if not noise.exists():
                raise InputError(f"--noise {noise}: no such folder")
            if sum(is_within(noise, other) for other in self.noise) > 1:
                raise InputError(f"--noise {noise}: is given twice, or lies within another --noise")


class Opener(Protocol):
    """What chooses the recipes of jobs: one of the paper's experiments, or a user's own data."""

    @property
    def name(self) -> str:
        """The title of its runs."""

    def check(self, job: Job) -> None:
        """Refuse wrong settings or paths."""

    def open(self, job: Job) -> Task:
        """Read the data, resolve the recipe for it, and return both as a task."""


def listed_examples(job: Job, kind: str) -> Examples:
    """Return the table that the job's run began with, or else a new one, as this kind of run lists it."""
    from dbt_tf.data.reading import reader_of
    from dbt_tf.runs.examples import stored_examples, with_inventory

    passed_over = (*job.choices.passed_over, *job.noise, *filter(None, [job.out]))
    choices = replace(job.choices, passed_over=passed_over)
    list_anew = partial(reader_of(kind).listed, job.data, choices)
    stored = stored_examples(job.folder, job.data, job.noise, choices, list_anew) if job.has_begun else None
    return with_inventory(stored or list_anew(), job.noise, choices)


def resolved(job: Job, preset: Recipe, changes: Changes, examples: Examples) -> Recipe:
    """Return the job's recipe. It is checked against any run that has begun, whose schedule it keeps."""
    count = len(examples.train.labels)
    if not job.has_begun:
        return preset.resolve(changes, count)
    earlier = job.folder.description().recipe
    recipe = preset.resolve(changes, count, earlier)
    job.folder.check_recipe(recipe)
    if recipe.decay_at and recipe.steps > _MOST_LENGTHENING * earlier.steps:
        raise InputError(
            f"steps={recipe.steps}: {job.out} was made for {earlier.steps:,} steps. Its learning rate "
            f"falls from step {recipe.decay_at[0]:,} on, so it would learn little. Choose a new --out"
        )
    return recipe


def dry_run(opener: Opener, job: Job, runs_to_time: int = 0) -> dict[str, object]:
    """Make every check that needs no training, and return the recipe with the counts.

    Args:
        runs_to_time: If not 0, time a few steps and say how long this many such runs will take.
    """
    task, size = rehearse(opener, job, runs_to_time)
    from dbt_tf.training.beginning import require_room, size_text

    size *= runs_to_time or 1
    say(f"checkpoints and models will take up to {size_text(size)} of disk")
    if job.out is not None:
        require_room(job.out, {job.out: size})
    return task.recipe.in_use() | task.counts()


def rehearse(opener: Opener, job: Job, runs_to_time: int = 0) -> tuple[Task, int]:
    """Open all the data and build the model. Return the task, and the most bytes that its run takes."""
    cluster.place()  # refuses a wrong TF_CONFIG
    task = opener.open(job)
    from dbt_tf.training import frozen, loop

    if task.recipe.frozen:
        return task, frozen.rehearse(task, job.out)
    return task, loop.rehearse(task, job.out, runs_to_time)


def run(opener: Opener, job: Job) -> Trained:
    """Train, and write the report. Of several hosts, the chief writes, and all get the finished run."""
    place, devices = cluster.place(), None
    if place.number == 0:
        require_unlocked(job.folder.path)
    if place.hosts > 1:
        start_tensorflow()
        from dbt_tf.training.devices import Devices

        devices = Devices.joined(place)
    task = opener.open(job)
    if task.recipe.fits_probe and place.hosts > 1:
        raise InputError("TF_CONFIG: names several hosts, but a probe is fitted on one")
    return _train(opener.name, job, task, devices)


def finish(opener: Opener, job: Job) -> None:
    """Train as `run` does, unless the run has made all its steps and was scored on this data."""
    cluster.require_one_host()
    require_unlocked(job.folder.path)
    task = opener.open(job)
    import keras

    from dbt_tf.training.beginning import check_folder

    check_folder(task, job.folder)
    done = job.folder.finished()
    is_whole = done and done["steps"] == task.recipe.steps and done["scored_on"] == task.scored_on()
    if not (is_whole and job.folder.report.exists()):
        _train(opener.name, job, task)
        keras.utils.clear_session()  # or each of many runs would leave its graphs in memory


def finish_all(opener: Opener, jobs: Sequence[Job]) -> None:
    """Finish the jobs seed by seed, so that an interrupted series has whole pairs."""
    for job in jobs:
        opener.check(job)
    for number, job in enumerate(sorted(jobs, key=lambda job: job.seed), start=1):
        say(f"run {number} of {len(jobs)}: {job.out}")
        finish(opener, job)


def _train(title: str, job: Job, task: Task, devices: Devices | None = None) -> Trained:
    from dbt_tf.reporting.report import refresh_report
    from dbt_tf.runs.examples import Origin
    from dbt_tf.training import frozen, loop
    from dbt_tf.training.devices import Devices, gpus

    if job.preset.startswith(("paper", "large")) and not gpus():
        warn(
            f"no GPU was found, and --preset {job.preset} is meant for one. On a CPU, try --preset "
            "small. If there is a GPU, dbt-tf doctor looks for the cause"
        )
    out, devices = job.folder.path, devices or Devices.local()
    if task.recipe.frozen:
        trained = frozen.run(title, task, out, devices)
    else:
        trained = loop.run(title, task, out, devices, Origin(job.data, job.noise, job.choices))
    if cluster.is_chief():
        for warning in trained.results["warnings"]:
            warn(warning)
        if not job.folder.report.exists():  # finishing removes it, so only a run left as it was has one
            refresh_report(out)
    return trained
