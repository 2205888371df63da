"""The product's tasks with an arm's ideas added, so that those go through the one run loop."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.noise.sets import Noise, open_noise
from dbt_tf.data.pipeline.parallel import parallel_map
from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.runs.finished import Run
from dbt_tf.training.jobs import Job, Trainer
from dbt_tf.training.tasks.faces import FaceTask
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.task import Network
from dbt_tf.utils.fingerprints import digest
from experiments.study.design import Arm, Trial
from experiments.study.ideas import models
from experiments.study.ideas.changes import Change, Rows
from experiments.study.ideas.noises import make_noise

_STEPS_APART = 10**7  # each change draws its material as for steps that no run reaches


def trainer(trial: Trial, splits: Sequence[str]) -> Trainer:
    """Its runs score no test set unless `splits` has one."""
    if "test" in splits and not trial.arm.ideas:
        return trial.problem.experiment
    return _IdeaTrainer(trial, "test" in splits)


@dataclass(frozen=True)
class _IdeaTrainer(Trainer):
    trial: Trial
    tests: bool
    name = "study"

    def check(self, job: Job) -> Any:
        return self.trial.problem.experiment.check(job)

    def open(self, job: Job) -> Any:
        experiment = self.trial.problem.experiment
        kind = experiment.task.partition(":")[2]
        task = replace(experiment, task=f"{__name__}:Tried{kind}").open(job)
        task.take_up(self.trial.arm, job.noise)
        if after := self.trial.arm.after:
            task.trained = Run(job.folder.path.parents[1] / after / job.folder.path.name)
        if not self.tests:
            task.forget_tests()
        return task


class TriedImageTask(ImageTask):
    arm: Arm
    background: Noise
    trained: Run | None = None

    def take_up(self, arm: Arm, noise: Sequence[Path]) -> None:
        self.arm = arm
        if arm.ideas:
            self.background = open_noise(*noise)
        if arm.noise:
            real = self.data.train.rows, self.data.validation_rows
            self.noise = make_noise(arm.noise, *real, self.background, self.recipe.image_size)
        if arm.model:
            self.model_type = getattr(models, arm.model)

    def forget_tests(self) -> None:
        self.scored = {"validation": self.scored["validation"]}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        found = dict(super().fingerprints)
        if self.arm.ideas:
            found["noise"] = digest(self.background.train.fingerprint(), *self.arm.ideas)
        return found

    def network(self, classes: int) -> Network:
        """Any classes that the changes add come last, where scores and gates ignore them."""
        network = super().network(classes + self._example.classes - self.classes)
        if self.trained:
            network.backbone.load_weights(self.trained.folder.inference_model)
            network.backbone.trainable = False
        return network

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        batches = super().labelled_batches(steps, shard)
        if not self.arm.changes:
            return batches
        materials = [self._material(change, steps, n) for n, change in enumerate(self.arm.changes, start=1)]
        example = self._example

        def changed(step: int, images: np.ndarray, labels: np.ndarray, *drawn: np.ndarray) -> Any:
            rows = self._changed(step, images, labels, drawn)
            return rows.images.astype(np.float32), rows.labels.astype(np.int32)

        def batch(step: Any, drawn: Any) -> Any:
            parts = [step, *tf.nest.flatten(drawn)]
            images, labels = tf.numpy_function(changed, parts, [tf.float32, tf.int32], stateful=False)
            return tf.ensure_shape(images, example.images.shape), tf.ensure_shape(
                labels, example.labels.shape
            )

        return parallel_map(tf.data.Dataset.zip(batches, *materials).enumerate(steps.start), batch)

    @functools.cached_property
    def _example(self) -> Rows:
        """A changed batch of blanks, for its shape and its classes."""
        rows = self.recipe.batch_size
        blank = np.zeros((rows, *self._shape)), np.zeros(rows, int)
        return self._changed(0, *blank, blank * len(self.arm.changes))

    def _changed(
        self, step: int, images: np.ndarray, labels: np.ndarray, drawn: Sequence[np.ndarray]
    ) -> Rows:
        """`drawn` has the images and then the numbers of each change's material."""
        rng = np.random.default_rng([self.recipe.seed, 3, step])  # 0 to 2 are the product's streams
        rows = Rows(images.astype(np.float32), labels, self.classes)
        for change, pixels, numbers in zip(self.arm.changes, drawn[::2], drawn[1::2], strict=True):
            pixels = np.full_like(pixels, 128) if change.material == "grey" else pixels
            rows = change(rows, Rows(pixels.astype(np.float32), numbers, len(self._pool(change))), rng)
        return rows

    def _material(self, change: Change, steps: range, number: int) -> tf.data.Dataset:
        pool, offset = self._pool(change), number * _STEPS_APART
        later = range(steps.start + offset, steps.stop + offset)
        stream = Stream(later, self.recipe.batch_size, self.recipe.seed)
        return self.batches(pool, np.arange(len(pool), dtype=np.int32), stream)

    def _pool(self, change: Change) -> Any:
        return self.background.train if change.material == "background" else self.data.train.rows


class TriedFaceTask(TriedImageTask, FaceTask):
    def forget_tests(self) -> None:
        self.data = replace(self.data, benchmarks={"validation": self.data.benchmarks["validation"]})
