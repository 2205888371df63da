"""Scores a finished run: its accuracy, its gates, and its head as an early exit."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from dbt_tf.runs.finished import Run
from numpy.typing import NDArray

from dbt_tf.data.inputs import open_inputs
from dbt_tf.data.noise.likeness import sample_indices, smoothly_shrunk
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.scoring import score_outside
from dbt_tf.evaluation.gate import stopped
from dbt_tf.gating.feeds import runner
from dbt_tf.gating.thresholds import Calibration
from dbt_tf.recipes.recipe import ImageRecipe, Recipe
from dbt_tf.runs.trained import Trained
from experiments.study.design import Problem, Stage


def score(run: Run, stage: Stage, problem: Problem, samples: Path, out: Path) -> dict[str, float]:
    """Return the scores that the stage keeps, as fractions under names such as `test/accuracy`."""
    scores = {}
    for split in stage.splits:
        scores[f"{split}/accuracy"] = run.results["metrics"][problem.metrics[split]]
        if problem.outside:
            scores |= _gate_scores(run, problem, samples, split)
    if stage.background and run.recipe.detects:
        scores |= _exit_scores(run, problem, samples, out / stage.background.name)
    return scores


def _gate_scores(run: Run, problem: Problem, samples: Path, split: str) -> dict[str, float]:
    """Return the AUROC with which each of the run's gates tells a split's inputs from outside ones."""

    def subsample(names: Sequence[str]) -> Screened:
        return _subsample(tuple(samples / name for name in names), problem.preset_recipe)

    inside = None  # `score_outside` then takes the run's validation split
    if split == "test":
        inside = subsample([problem.inside])
    trained = Trained.read(run)
    metrics = score_outside(
        Calibration(trained, trained.gate()), subsample(problem.outside[split]), inside
    ).metrics

    scores = {}
    for gate in ("detector", "softmax"):
        if f"outside/{gate}_auroc" in metrics:
            scores[f"{split}/{gate}_auroc"] = metrics[f"outside/{gate}_auroc"]
    return scores


@functools.cache
def _subsample(paths: tuple[Path, ...], recipe: Recipe) -> Screened:
    """Return a fixed subsample of the inputs at these paths, which is read once for all runs."""
    inputs = open_inputs(paths, recipe)
    return inputs.select(sample_indices(inputs.rows))


def _exit_scores(run: Run, problem: Problem, samples: Path, background: Path) -> dict[str, float]:
    """Return the shares of background stopped and of kin kept, where the head keeps 99% of the test inputs.

    `refiltered` and `kin` reveal a head that has learnt how the noise was resized, and not what it shows.
    """
    recipe = cast(ImageRecipe, run.recipe)
    head = runner(recipe, run.load(run.folder.detector_model))

    def head_scores(*paths: Path) -> NDArray[np.float32]:
        return head(open_inputs(paths, recipe).rows)[:, 0]

    real = head_scores(samples / problem.inside)
    refiltered = smoothly_shrunk(open_noise(background).whole, recipe.image_size)
    scores = {
        "test/stopped": stopped(real, head_scores(background)),
        "test/refiltered": stopped(real, head(refiltered)[:, 0]),
    }
    if problem.kin:
        kin = head_scores(*(samples / name for name in problem.kin))
        scores["test/kin"] = 1 - stopped(real, kin)
    return scores
