"""Sums a comparison's folder up: as `results.json`, `report.html` and text for the terminal."""

import textwrap

from dbt_tf.reporting.comparison import Comparison
from dbt_tf.reporting.gates import NOISE, gate_table, separations
from dbt_tf.reporting.outcome import Outcome
from dbt_tf.reporting.report import write_report
from dbt_tf.reporting.tables import markdown
from dbt_tf.runs.comparison import ComparisonFolder
from dbt_tf.utils.errors import InputError


def summarise_comparison(folder: ComparisonFolder) -> str:
    """An unfinished comparison gets a report on its whole seeds so far, and no `results.json`."""
    plan = folder.plan()
    methods, planned = plan["methods"], plan["seeds"]
    seeds = [seed for seed in range(planned) if all(folder.run(x, seed).finished() for x in methods)]
    if not seeds:
        raise InputError(f"{folder.path}: no seed has finished yet. Run its command again to resume it")
    runs = {method: [Outcome(folder.run(method, seed).path) for seed in seeds] for method in methods}
    if len(lengths := {run.recipe.steps for outcomes in runs.values() for run in outcomes}) > 1:
        raise InputError(
            f"{folder.path}: its runs are not paired, as they made {min(lengths):,} to {max(lengths):,} steps"
        )
    comparison = Comparison(runs)
    unfinished = [f"Unfinished: {len(seeds)} of {planned} seeds have run."] * (len(seeds) < planned)
    write_report(folder.report, plan["title"], [run for x in runs.values() for run in x], unfinished)
    if not unfinished:
        folder.finish(comparison.as_json())

    gates = [gate_table(title, entries) for title, entries in separations(runs).items() if title != NOISE]
    parts = [
        f"{table.caption}\n\n{markdown(table.header, table.rows)}" for table in comparison.tables() + gates
    ]
    headline, sentences = comparison.verdict()
    parts.append("± gives the 95% interval over seeds.")
    parts.append(textwrap.fill(" ".join([*unfinished, f"Verdict: {headline}.", *sentences]), 100))
    return "\n\n".join(parts)
