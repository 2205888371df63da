"""Takes a job to a finished run, for the paper's experiments and a user's data alike.

Nothing here imports TensorFlow until the flags and the paths have been checked.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from dbt_tf.training import cluster
from dbt_tf.training.costs import Cost
from dbt_tf.training.jobs import Job
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_unlocked
from dbt_tf.utils.progress import say, warn

if TYPE_CHECKING:
    from dbt_tf.runs.trained import Trained
    from dbt_tf.training.devices import Devices
    from dbt_tf.training.tasks.task import Task


class Opener(Protocol):
    """What chooses the recipes of jobs: one of the paper's experiments, or a user's own data."""

    @property
    def name(self) -> str:
        """The title of its runs."""

    def check(self, job: Job) -> None:
        """Refuse wrong settings or paths."""

    def open(self, job: Job) -> Task:
        """Read the data, resolve the recipe for it, and return both as a task."""


def dry_run(opener: Opener, job: Job, runs_to_time: int = 0) -> dict[str, object]:
    """Make every check that needs no training, and return the recipe with the counts.

    Args:
        runs_to_time: If not 0, time a few steps and say how long this many such runs will take.
    """
    task, cost = rehearse(opener, job, runs_to_time)
    from dbt_tf.training.beginning import require_room, size_text

    size = cost.disk * (runs_to_time or 1)
    if cost.steps and not runs_to_time:
        say(f"training takes {cost}")
    say(f"checkpoints and models will take up to {size_text(size)} of disk")
    if job.out is not None:
        require_room(job.out, {job.out: size})
    return task.recipe.in_use() | task.counts()


def rehearse(opener: Opener, job: Job, runs_to_time: int = 0) -> tuple[Task, Cost]:
    """Open all the data and build the model. Return the task, and what its run will take."""
    cluster.place()  # refuses a wrong TF_CONFIG
    task = opener.open(job)
    from dbt_tf.training import frozen, loop

    if task.recipe.frozen:
        return task, Cost(frozen.rehearse(task, job.out))
    return task, loop.rehearse(task, job.out, runs_to_time)


def run(opener: Opener, job: Job, mirror_cpus: bool = False) -> Trained:
    """Train, and write the report. Of several hosts, the chief writes, and all get the finished run."""
    place, devices = cluster.place(), None
    if place.number == 0:
        require_unlocked(job.folder.path)
    if mirror_cpus and place.hosts > 1:
        raise InputError("--mirror-cpus: is for one host, but TF_CONFIG names several")
    if mirror_cpus or place.hosts > 1:
        start_tensorflow()
        from dbt_tf.training.devices import Devices

        devices = Devices.two_cpus() if mirror_cpus else Devices.joined(place)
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
