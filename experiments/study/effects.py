"""From a ledger to paired differences, and to tables of them. All figures are in percent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbt_tf.evaluation.statistics import finding, plus_minus
from dbt_tf.reporting.tables import markdown
from dbt_tf.utils.errors import InputError
from experiments.study.design import Arm, Block, Stage, Trial
from experiments.study.ledger import Ledger

Metric = Literal["accuracy", "gate", "stopped", "refiltered", "kin"]

_EXIT_SCORES: dict[Metric, str] = {
    "stopped": "Stopped",
    "refiltered": "Stopped, refiltered",
    "kin": "Kin kept",
    "accuracy": "Accuracy",
}


@dataclass(frozen=True)
class Effect:
    """An arm's scores and those of its reference, for the seeds that both have."""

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
    def finding(self) -> str:
        """A look after each seed would find a difference sooner or later, so this waits for the last."""
        return finding(self.gains) if len(self.scores) == len(self.block.seeds) else "unfinished"

    @property
    def seeds(self) -> str:
        made, planned = len(self.scores), len(self.block.seeds)
        return str(made) if made == planned else f"{made} of {planned}"


def effects(stage: Stage, ledger: Ledger, metric: Metric = "accuracy") -> Iterator[Effect]:
    """Of every arm, against its block's first."""
    for block in stage.blocks:
        if metric == "accuracy" or block.problem.outside:
            yield from (_effect(stage, ledger, metric, block, arm, block.arms[0]) for arm in block.arms)


def stage_tables(stage: Stage, ledger: Ledger) -> str:
    tables = [accuracy_table(stage, ledger)]
    if stage.tuning:
        tables.append(f"Tuning:\n\n{accuracy_table(stage.tuning, ledger)}")
    if stage.background:
        return "\n\n".join([*tables, f"Early exits:\n\n{exit_table(stage, ledger)}"])
    if any(block.problem.outside for block in stage.blocks):
        tables.append(f"Gates:\n\n{gate_table(stage, ledger)}")
    if any(block.contrasts for block in stage.blocks):
        tables.append(f"Contrasts:\n\n{contrast_table(stage, ledger)}")
    return "\n\n".join(tables)


def accuracy_table(stage: Stage, ledger: Ledger) -> str:
    found = effects(stage, ledger)
    if stage.screens:
        return _by_seed(stage, found)
    return _with_intervals(stage, "Arm", "accuracy", [(f"`{x.arm.name}`", x) for x in found])


def gate_table(stage: Stage, ledger: Ledger) -> str:
    found = effects(stage, ledger, "gate")
    if stage.screens:
        return _by_seed(stage, found)
    return _with_intervals(stage, "Gate", "AUROC", [(f"`{x.arm.name}`, {x.arm.gate}", x) for x in found])


def contrast_table(stage: Stage, ledger: Ledger) -> str:
    columns: dict[Metric, str] = {"accuracy": "Gain in accuracy"}
    if any(block.problem.outside for block in stage.blocks):
        columns["gate"] = "Gain in AUROC"
    rows = []
    for title, block, arms in _contrasts(stage):
        found = [_effect(stage, ledger, metric, block, *arms) for metric in columns]
        gains = [plus_minus(x.gains, "+") if len(x.gains) else "not run" for x in found]
        rows.append([title, *(f"`{arm.name}`" for arm in arms), found[0].seeds, *gains])
    return markdown(["Problem", "Arm", "Against", "Seeds", *columns.values()], rows)


def exit_table(stage: Stage, ledger: Ledger) -> str:
    """For each contrast, a row for each score of its two heads."""
    rows = []
    for title, block, arms in _contrasts(stage):
        for metric, name in _EXIT_SCORES.items():
            if metric != "kin" or block.problem.kin:
                effect = _effect(stage, ledger, metric, block, *arms)
                labels = [title, f"`{arms[0].name}`", effect.seeds] if metric == "stopped" else [""] * 3
                rows.append([*labels, name, *_side_by_side(effect)])
    return markdown(["Problem", "Arm", "Seeds", "Score", "DBT", "Fitted afterwards", "Gain", "Finding"], rows)


def _side_by_side(effect: Effect) -> list[str]:
    if not len(effect.gains):
        return ["not run", "", "", ""]
    return [
        plus_minus(effect.scores),
        plus_minus(effect.reference),
        plus_minus(effect.gains, "+"),
        effect.finding,
    ]


def _contrasts(stage: Stage) -> Iterator[tuple[str, Block, list[Arm]]]:
    """A block's first has its title."""
    for block in stage.blocks:
        arms = {arm.name: arm for arm in block.arms}
        for number, names in enumerate(block.contrasts):
            yield "" if number else block.problem.title, block, [arms[name] for name in names]


def _effect(stage: Stage, ledger: Ledger, metric: Metric, block: Block, arm: Arm, reference: Arm) -> Effect:
    pairs = [
        [
            _score(stage, ledger, Trial(stage.name, block.problem, one, seed), metric)
            for one in (arm, reference)
        ]
        for seed in block.seeds
    ]
    return Effect(block, arm, *np.array([pair for pair in pairs if None not in pair]).reshape(-1, 2).T)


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


def _score(stage: Stage, ledger: Ledger, trial: Trial, metric: Metric) -> float | None:
    if (scores := ledger.scores(trial)) is None:
        return None
    name = f"{stage.splits[-1]}/" + (f"{trial.arm.gate}_auroc" if metric == "gate" else metric)
    if name not in scores:
        raise InputError(f"{ledger.path}: its {trial.name} lacks {name}")
    return 100 * scores[name]


def _cells(effect: Effect, label: str) -> list[str]:
    cells = [effect.block.problem.title if effect.is_first else "", label, effect.seeds]
    if not len(effect.scores):
        return [*cells, "not run", "", ""]
    gain = ["", ""] if effect.is_first else [plus_minus(effect.gains, "+"), effect.finding]
    return [*cells, plus_minus(effect.scores), *gain]
