"""Formats a stage's effects as Markdown tables. All figures are in percent."""

from collections.abc import Iterator

from dbt_tf.evaluation.statistics import plus_minus
from dbt_tf.reporting.records import markdown
from experiments.study.design import Arm, Block, Stage
from experiments.study.effects import Effect, Metric, effects, paired_effect
from experiments.study.ledger import Ledger

_EXIT_SCORES: dict[Metric, str] = {
    "stopped": "Stopped",
    "refiltered": "Stopped, refiltered",
    "kin": "Kin kept",
    "accuracy": "Accuracy",
}


def stage_tables(stage: Stage, ledger: Ledger) -> str:
    """Return all the tables that apply to a stage, as its command prints them."""
    tables = [accuracy_table(stage, ledger)]
    if stage.tuning:
        tables.append(f"Tuning:\n\n{accuracy_table(stage.tuning, ledger)}")
    if stage.background:
        tables.append(f"Early exits:\n\n{exit_table(stage, ledger)}")
    else:
        if _scores_gates(stage):
            tables.append(f"Gates:\n\n{gate_table(stage, ledger)}")
        if any(block.contrasts for block in stage.blocks):
            tables.append(f"Contrasts:\n\n{contrast_table(stage, ledger)}")
    return "\n\n".join(tables)


def accuracy_table(stage: Stage, ledger: Ledger) -> str:
    """Return a table of each arm's accuracy, and of its gain over the baseline."""
    if stage.ranks_only:
        return _ranking_table(stage, ledger)
    header = ["Problem", "Arm", "Seeds", f"{stage.splits[-1].capitalize()} accuracy", "Gain", "Finding"]
    rows = [_row(effect, f"`{effect.arm.name}`") for effect in effects(stage, ledger)]
    return markdown(header, rows)


def gate_table(stage: Stage, ledger: Ledger) -> str:
    """Return a table of the AUROC of each arm's own gate, and of its gain over the baseline's."""
    header = ["Problem", "Gate", "Seeds", f"{stage.splits[-1].capitalize()} AUROC", "Gain", "Finding"]
    rows = [
        _row(effect, f"`{effect.arm.name}`, {effect.arm.gate}") for effect in effects(stage, ledger, "gate")
    ]
    return markdown(header, rows)


def contrast_table(stage: Stage, ledger: Ledger) -> str:
    """Return a table of the gain in accuracy, and in any gate's AUROC, for each of the stage's contrasts."""
    columns: dict[Metric, str] = {"accuracy": "Gain in accuracy"}
    if _scores_gates(stage):
        columns["gate"] = "Gain in AUROC"
    rows = []
    for title, block, arm, reference in _contrasts(stage):
        by_metric = [paired_effect(stage, ledger, metric, block, arm, reference) for metric in columns]
        gains = [plus_minus(effect.gains, "+") if effect.has_runs else "not run" for effect in by_metric]
        rows.append([title, f"`{arm.name}`", f"`{reference.name}`", by_metric[0].seeds, *gains])
    return markdown(["Problem", "Arm", "Against", "Seeds", *columns.values()], rows)


def exit_table(stage: Stage, ledger: Ledger) -> str:
    """Return a table that sets each DBT head beside the one fitted afterwards, with a row for each score."""
    rows = []
    for title, block, arm, reference in _contrasts(stage):
        for number, (metric, score_name) in enumerate(_EXIT_SCORES.items()):
            if metric == "kin" and not block.problem.kin:
                continue
            effect = paired_effect(stage, ledger, metric, block, arm, reference)
            labels = [title, f"`{arm.name}`", effect.seeds] if number == 0 else ["", "", ""]
            if effect.has_runs:
                scores = [plus_minus(effect.scores), plus_minus(effect.reference)]
                rows.append([*labels, score_name, *scores, plus_minus(effect.gains, "+"), effect.finding])
            else:
                rows.append([*labels, score_name, "not run", "", "", ""])
    return markdown(["Problem", "Arm", "Seeds", "Score", "DBT", "Fitted afterwards", "Gain", "Finding"], rows)


def _scores_gates(stage: Stage) -> bool:
    return any(block.problem.outside for block in stage.blocks)


def _contrasts(stage: Stage) -> Iterator[tuple[str, Block, Arm, Arm]]:
    """Yield each contrast's title, block, arm and reference. Only a block's first contrast has a title."""
    for block in stage.blocks:
        for number, (arm, reference) in enumerate(block.contrasts):
            title = block.problem.title if number == 0 else ""
            yield title, block, block.arm(arm), block.arm(reference)


def _row(effect: Effect, label: str) -> list[str]:
    """Return an arm's cells: problem, label, seeds, score, gain and finding."""
    title = effect.block.problem.title if effect.is_baseline else ""
    cells = [title, label, effect.seeds]
    if not effect.has_runs:
        return [*cells, "not run", "", ""]
    if effect.is_baseline:
        return [*cells, plus_minus(effect.scores), "", ""]
    return [*cells, plus_minus(effect.scores), plus_minus(effect.gains, "+"), effect.finding]


def _ranking_table(stage: Stage, ledger: Ledger) -> str:
    """Return a table without intervals, with a row for each arm and a column for each problem."""
    titles = [block.problem.title for block in stage.blocks]
    cells_by_arm: dict[str, dict[str, str]] = {}
    for effect in effects(stage, ledger):
        cells = cells_by_arm.setdefault(effect.arm.name, dict.fromkeys(titles, ""))
        cells[effect.block.problem.title] = _ranking_cell(effect)
    rows = [[f"`{arm}`", *cells.values()] for arm, cells in cells_by_arm.items()]
    return markdown(["Arm", *titles], rows)


def _ranking_cell(effect: Effect) -> str:
    """Return the baseline's accuracy or another arm's gain, as "mean (each seed)"."""
    if not effect.has_runs:
        return "not run"
    if effect.is_baseline:
        values, spec = effect.scores, ".1f"
    else:
        values, spec = effect.gains, "+.1f"
    each_seed = ", ".join(format(value, spec) for value in values)
    if len(values) == 1:
        return each_seed
    return f"{values.mean():{spec}} ({each_seed})"
