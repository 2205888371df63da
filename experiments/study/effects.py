"""From a ledger to paired differences, and to tables of them. All figures are in percent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dbt_tf.errors import InputError
from dbt_tf.reporting.statistics import finding, plus_minus
from dbt_tf.reporting.tables import markdown
from experiments.study.design import Arm, Block, Stage, Trial
from experiments.study.ledger import Ledger


@dataclass(frozen=True)
class Effect:
    """An arm's scores and those of its block's first arm, for the seeds that both have."""

    block: Block
    arm: Arm
    scores: np.ndarray
    reference: np.ndarray

    @property
    def gains(self) -> np.ndarray:
        return self.scores - self.reference

    @property
    def seeds(self) -> str:
        made, planned = len(self.scores), len(self.block.seeds)
        return str(made) if made == planned else f"{made} of {planned}"


def effects(stage: Stage, ledger: Ledger, metric: str = "accuracy", against: str = "") -> Iterator[Effect]:
    """For every arm. `against` is the first arm's metric, if that is another."""
    for block in stage.blocks:
        for arm in block.arms:
            pairs = []
            for seed in block.seeds:
                own = _score(stage, ledger, Trial(stage.name, block.problem, arm, seed), metric)
                first = _score(
                    stage, ledger, Trial(stage.name, block.problem, block.arms[0], seed), against or metric
                )
                pairs += [(own, first)] if own is not None and first is not None else []
            yield Effect(block, arm, *np.reshape(pairs, (-1, 2)).T)


def accuracy_table(stage: Stage, ledger: Ledger) -> str:
    header = ["Problem", "Arm", "Seeds", f"{stage.splits[-1].capitalize()} accuracy", "Gain", "Finding"]
    return markdown(header, [_cells(effect, f"`{effect.arm.name}`") for effect in effects(stage, ledger)])


def gate_table(stage: Stage, ledger: Ledger) -> str:
    """Each arm's own way to refuse an input, against the first arm's maximum softmax."""
    softmax, detector = (
        effects(stage, ledger, f"{kind}_auroc", "softmax_auroc") for kind in ("softmax", "detector")
    )
    rows = [
        _cells(second, f"`{first.arm.name}`, detector")
        if len(second.scores)
        else _cells(first, f"`{first.arm.name}`, softmax")
        for first, second in zip(softmax, detector, strict=True)
        if first.block.problem.outside
    ]
    return markdown(
        ["Problem", "Gate", "Seeds", f"{stage.splits[-1].capitalize()} AUROC", "Gain", "Finding"], rows
    )


def _score(stage: Stage, ledger: Ledger, trial: Trial, metric: str) -> float | None:
    if (scores := ledger.scores(trial)) is None:
        return None
    if (name := f"{stage.splits[-1]}/{metric}") not in scores and metric == "accuracy":
        raise InputError(f"{ledger.path}: its {trial.name} lacks {name}")
    return 100 * scores[name] if name in scores else None


def _cells(effect: Effect, label: str) -> list[str]:
    is_first = effect.arm is effect.block.arms[0]
    cells = [effect.block.problem.title if is_first else "", label, effect.seeds]
    if not len(effect.scores):
        return [*cells, "not run", "", ""]
    # A look after each seed would find a difference sooner or later, so a finding waits for the last.
    found = finding(effect.gains) if len(effect.scores) == len(effect.block.seeds) else "unfinished"
    gain = ["", ""] if is_first else [plus_minus(effect.gains, "+"), found]
    return [*cells, plus_minus(effect.scores), *gain]
