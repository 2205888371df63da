"""Pairs the scores of two arms seed by seed. All figures are in percent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.statistics import finding
from dbt_tf.utils.errors import InputError
from experiments.study.design import Arm, Block, Stage, Trial
from experiments.study.ledger import Ledger

Metric = Literal["accuracy", "gate", "stopped", "refiltered", "kin"]


@dataclass(frozen=True)
class Effect:
    """An arm's scores and those of its reference, for the seeds that both have."""

    block: Block
    arm: Arm
    scores: NDArray[np.float64]
    reference: NDArray[np.float64]

    @property
    def gains(self) -> NDArray[np.float64]:
        """Return the arm's score minus the reference's, for each seed."""
        return self.scores - self.reference

    @property
    def has_runs(self) -> bool:
        return len(self.scores) > 0

    @property
    def is_baseline(self) -> bool:
        return self.arm is self.block.arms[0]

    @property
    def finding(self) -> str:
        """Return the verdict on the gain, or "unfinished" while any planned seed is missing.

        A verdict after each seed would find a difference sooner or later, by chance alone.
        """
        if len(self.scores) < len(self.block.seeds):
            return "unfinished"
        return finding(self.gains)

    @property
    def seeds(self) -> str:
        """Return the number of seeds as text: "5", or "2 of 5" while some are missing."""
        made, planned = len(self.scores), len(self.block.seeds)
        return str(made) if made == planned else f"{made} of {planned}"


def effects(stage: Stage, ledger: Ledger, metric: Metric = "accuracy") -> Iterator[Effect]:
    """Yield the effect of every arm against its block's baseline, starting with the baseline itself."""
    for block in stage.blocks:
        if metric == "gate" and not block.problem.outside:
            continue
        for arm in block.arms:
            yield paired_effect(stage, ledger, metric, block, arm, reference=block.arms[0])


def paired_effect(
    stage: Stage, ledger: Ledger, metric: Metric, block: Block, arm: Arm, reference: Arm
) -> Effect:
    """Return the effect of `arm` against `reference`, over the seeds with which both have run."""
    split = stage.splits[-1]
    scores, reference_scores = [], []
    for seed in block.seeds:
        score = _percent(ledger, Trial(stage.name, block.problem, arm, seed), split, metric)
        reference_score = _percent(ledger, Trial(stage.name, block.problem, reference, seed), split, metric)
        if score is not None and reference_score is not None:
            scores.append(score)
            reference_scores.append(reference_score)
    return Effect(block, arm, np.array(scores), np.array(reference_scores))


def _percent(ledger: Ledger, trial: Trial, split: str, metric: Metric) -> float | None:
    """Return one score of a trial in percent, or None if the trial has not run."""
    scores = ledger.scores(trial)
    if scores is None:
        return None
    name = f"{split}/{trial.arm.gate}_auroc" if metric == "gate" else f"{split}/{metric}"
    if name not in scores:
        raise InputError(f"{ledger.path}: its {trial.name} lacks {name}")
    return 100 * scores[name]
