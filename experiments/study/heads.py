"""Scores a run's head as an early exit, and tests whether it judges content or a way of resizing."""

from pathlib import Path
from typing import cast

import numpy as np

from dbt_tf.data.noise.sets import open_noise
from dbt_tf.deploy.inputs import open_inputs
from dbt_tf.deploy.runners import runner
from dbt_tf.evaluation.early_exit import stopped
from dbt_tf.recipes.recipe import ImageRecipe
from dbt_tf.runs.finished import Run
from dbt_tf.training.tasks.detector_check import smoothly_shrunk
from experiments.study.design import Problem


def exit_scores(run: Run, problem: Problem, samples: Path, background: Path) -> dict[str, float]:
    """Shares, at the threshold that keeps 99% of the test inputs."""
    recipe = cast(ImageRecipe, run.recipe)
    head = runner(recipe, run.load(run.folder.detector_model))

    def scores(*paths: Path) -> np.ndarray:
        return head(open_inputs(paths, recipe).rows)[:, 0]

    real = scores(samples / problem.inside)
    refiltered = head(smoothly_shrunk(open_noise(background).whole, recipe.image_size))[:, 0]
    found = {"test/stopped": stopped(real, scores(background)), "test/refiltered": stopped(real, refiltered)}
    if problem.kin:
        found["test/kin"] = 1 - stopped(real, scores(*(samples / name for name in problem.kin)))
    return found
