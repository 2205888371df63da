"""Trains a run of the study with the library's loop. No other module here uses a `Trainer`, `Job` or `Task`.

The study adds two things to an ordinary run: it can hide the test set, and freeze another run's backbone.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

from dbt_tf.runs.finished import Run

from dbt_tf.cli.experiment import Experiment
from dbt_tf.faces.task import FaceTask
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.jobs import Job
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.task import Architecture, Task
from dbt_tf.utils.fingerprints import digest
from experiments.study.design import Stage, Trial
from experiments.study.schedule import lock


def train(stage: Stage, trial: Trial, samples: Path, out: Path) -> Run:
    """Train a trial in its folder within `out`, unless it has finished there, and return the run.

    The stage's noise must already be in `out`. A run whose backbone this one freezes is trained first.
    """
    problem, arm = trial.problem, trial.arm

    frozen = None
    if arm.backbone_from:
        (source,) = stage.named(f"{stage.name}/{problem.name}/{arm.backbone_from}/seed-{trial.seed}")
        with lock(out, source):
            frozen = _FrozenBackbone(arm.backbone_from, train(stage, source, samples, out))

    trainer = problem.experiment
    hides_test_set = "test" not in stage.splits
    if frozen or hides_test_set:
        trainer = _StudyExperiment(**vars(trainer), frozen=frozen, hides_test_set=hides_test_set)

    noise: tuple[Path, ...] = ()
    if problem.takes_noise and METHODS[arm.method].uses_noise:
        noise = (out / stage.noise.name,)
    job = Job(
        data=samples / problem.data,
        noise=noise,
        out=out / trial.name,
        method=arm.method,
        preset=problem.preset,
        seed=trial.seed,
        settings=trial.settings,
    )
    trainer.finish(job)
    return Run(out / trial.name)


@dataclass(frozen=True)
class _FrozenBackbone:
    """The finished run whose backbone is frozen, and the name of its arm."""

    arm: str
    run: Run


class StudyImageTask(ImageTask):
    """An `ImageTask` that can freeze another run's backbone."""

    frozen: _FrozenBackbone | None = None

    def network(self, classes: int) -> Architecture:
        network = super().network(classes)
        if self.frozen:
            network.backbone.load_weights(self.frozen.run.folder.inference_model)
            network.backbone.trainable = False
        return network

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """Return the data's fingerprints, changed so that a frozen run never resumes as an ordinary one."""
        fingerprints = dict(super().fingerprints)
        if self.frozen:
            fingerprints["noise"] = digest(fingerprints["noise"], self.frozen.arm)
        return fingerprints


class StudyFaceTask(StudyImageTask, FaceTask):
    """A `FaceTask` with the same addition."""


@dataclass(frozen=True)
class _StudyExperiment(Experiment):
    """An experiment that trains with the study's subclass of its task."""

    frozen: _FrozenBackbone | None = None
    hides_test_set: bool = False

    def task_type(self, recipe: Recipe) -> type[Task]:
        return StudyFaceTask if super().task_type(recipe) is FaceTask else StudyImageTask

    def open(self, job: Job) -> Task:
        task = super().open(job)
        assert isinstance(task, StudyImageTask)
        task.frozen = self.frozen
        if self.hides_test_set:
            task.hide_test_set()
        return task
