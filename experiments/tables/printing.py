"""A table in Markdown: the paper's figures beside whatever the run folders hold."""

import numpy as np

from dbt_tf.evaluation.statistics import plus_minus
from dbt_tf.reporting.rows import markdown
from experiments.tables.cells import HARD_SUBSET, Cell
from experiments.tables.plan import Plan


def render(number: int, plan: Plan) -> str:
    cells = {(cell.row, cell.column): cell for cell in plan.table.cells}
    ours = {place: _by_seed(plan, cell) for place, cell in cells.items()}
    rows = []
    for place, cell in cells.items():
        values, other = ours[place], (cell.against, cell.column)
        row = [*place, "" if cell.paper is None else f"{cell.paper:.2f}"]
        row += (
            [plus_minus(np.array([*values.values()])), str(len(values))]
            if values
            else [_why_not(plan, cell), ""]
        )
        rows.append(
            row + (_differences(cell, cells[other], values, ours[other]) if cell.against else ["", ""])
        )
    header = ["System", "Score", "Paper's", "Ours", "Seeds", "Paper's difference", "Our difference"]
    title = f"Table {number}. {plan.table.title}"
    if differences := plan.differences():
        title += (
            f"\n\n**Not the paper's data**, so ours do not compare with the paper's. {' '.join(differences)}"
        )
    return "\n\n".join([title, markdown(header, rows), "\n".join(_notes(plan))])


def _by_seed(plan: Plan, cell: Cell) -> dict[int, float]:
    values = {seed: _value(plan, cell, seed) for seed in range(plan.seeds)}
    return {seed: plan.table.offset + plan.table.factor * x for seed, x in values.items() if x is not None}


def _value(plan: Plan, cell: Cell, seed: int) -> float | None:
    if not cell.protocol:
        return plan.job(cell.run, seed).folder.metrics().get(cell.metric)
    if (evaluation := plan.evaluation(cell, seed)) is None:
        return None
    if cell.metric != HARD_SUBSET:
        return evaluation.metrics[cell.metric]
    from dbt_tf.paper.distractors import hits_on_hard_subset

    if (baseline := plan.evaluation(plan.table.cells[0], seed)) is None:
        return None
    return float(hits.mean()) if len(hits := hits_on_hard_subset(evaluation, baseline)) else None


def _differences(cell: Cell, other: Cell, values: dict[int, float], others: dict[int, float]) -> list[str]:
    papers = "" if cell.paper is None or other.paper is None else f"{cell.paper - other.paper:+.2f}"
    paired = [value - others[seed] for seed, value in values.items() if seed in others]
    return [papers, plus_minus(np.array(paired), "+") if paired else ""]


def _why_not(plan: Plan, cell: Cell) -> str:
    if lacking := plan.missing_flags(cell):
        return f"not run: needs {' '.join(lacking)}"
    if not plan.job(cell.run, 0).folder.finished():
        return "not run"
    if cell.metric.endswith("/accuracy") and not cell.protocol:
        return f"not run: no {cell.metric.partition('/')[0]}.bin in --{cell.run.data}"
    return "no such probes yet" if cell.metric == HARD_SUBSET else "not scored"


def _notes(plan: Plan) -> list[str]:
    notes = ["The paper's figures are single runs. Ours are means over seeds, and ± gives the 95% interval."]
    notes.append("A difference is this row minus the system that it is compared with, paired by seed.")
    if plan.preset != "paper" or plan.settings:
        flags = " ".join(["--preset", plan.preset, *(["--set", *plan.settings] if plan.settings else [])])
        notes.append(f"**Not the paper's recipe** (`{flags}`), so ours do not compare with the paper's.")
    for job, (cell, *_) in plan.jobs().items():
        if results := job.folder.finished():
            run, stored = cell.run, job.folder.description().counts
            if not run.settings:
                size = f"{stored['examples']:,} examples of {stored['classes']:,} classes"
                notes.append(f"{run.data}: trained on {size}.")
            notes += [f"{run.name}: {warning}" for warning in results["warnings"]]
    return [f"- {note}" for note in dict.fromkeys(notes)]
