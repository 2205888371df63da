"""From a ledger to paired differences, and to tables of them. All figures are in percent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
    def is_first(self) -> bool:
        return self.arm is self.block.arms[0]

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
    if stage.screens:
        return _by_seed(stage, effects(stage, ledger))
    return _with_intervals(stage, "Arm", "accuracy", [(f"`{x.arm.name}`", x) for x in effects(stage, ledger)])


def gate_table(stage: Stage, ledger: Ledger) -> str:
    """Each arm's own way to refuse an input, against the first arm's maximum softmax."""
    softmax, detector = (
        effects(stage, ledger, f"{kind}_auroc", "softmax_auroc") for kind in ("softmax", "detector")
    )
    gates = [
        (f"`{first.arm.name}`, detector", second)
        if first.arm.method.startswith("dbt")
        else (f"`{first.arm.name}`, softmax", first)
        for first, second in zip(softmax, detector, strict=True)
        if first.block.problem.outside
    ]
    if stage.screens:
        return _by_seed(stage, (effect for _, effect in gates))
    return _with_intervals(stage, "Gate", "AUROC", gates)


def _with_intervals(stage: Stage, subject: str, metric: str, rows: list[tuple[str, Effect]]) -> str:
    header = ["Problem", subject, "Seeds", f"{stage.splits[-1].capitalize()} {metric}", "Gain", "Finding"]
    return markdown(header, [_cells(effect, label) for label, effect in rows])


def _by_seed(stage: Stage, found: Iterable[Effect]) -> str:
    """A column for each problem, with the first arm's scores and the others' gains: mean (each seed)."""
    rows: dict[str, dict[str, str]] = {}
    for effect in found:
        values, form = (effect.scores, ".1f") if effect.is_first else (effect.gains, "+.1f")
        each = ", ".join(format(value, form) for value in values)
        cell = f"{values.mean():{form}} ({each})" if len(values) > 1 else each or "not run"
        rows.setdefault(effect.arm.name, {})[effect.block.problem.title] = cell
    titles = [block.problem.title for block in stage.blocks]
    return markdown(
        ["Arm", *titles],
        [[f"`{arm}`", *(row.get(title, "") for title in titles)] for arm, row in rows.items()],
    )


def _score(stage: Stage, ledger: Ledger, trial: Trial, metric: str) -> float | None:
    if (scores := ledger.scores(trial)) is None:
        return None
    if (name := f"{stage.splits[-1]}/{metric}") not in scores and metric == "accuracy":
        raise InputError(f"{ledger.path}: its {trial.name} lacks {name}")
    return 100 * scores[name] if name in scores else None


def _cells(effect: Effect, label: str) -> list[str]:
    cells = [effect.block.problem.title if effect.is_first else "", label, effect.seeds]
    if not len(effect.scores):
        return [*cells, "not run", "", ""]
    # A look after each seed would find a difference sooner or later, so a finding waits for the last.
    found = finding(effect.gains) if len(effect.scores) == len(effect.block.seeds) else "unfinished"
    gain = ["", ""] if effect.is_first else [plus_minus(effect.gains, "+"), found]
    return [*cells, plus_minus(effect.scores), *gain]
