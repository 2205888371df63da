"""Sums a comparison's folder up: as `results.json`, `report.html` and text for the terminal."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_tf.reporting.comparison import Comparison
from dbt_tf.reporting.gates import NOISE, gate_table, separations
from dbt_tf.reporting.report import write_report
from dbt_tf.reporting.rows import markdown
from dbt_tf.runs.comparison import ComparisonFolder
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.text import printable


@dataclass(frozen=True, repr=False)
class ComparisonSummary:
    """What a comparison found. Its text has the tables and the verdict.

    Args:
        verdict: Whether DBT helps, in plain words and with the figures.
        finding: DBT against the baseline: `better`, `worse`, `no measurable difference` or `too few seeds to
            tell`.
        results: The content of `results.json`: each method's `scores` and `differences`, with intervals.
    """

    verdict: str
    finding: str
    report: Path
    results: dict[str, Any]
    _text: str

    def __str__(self) -> str:
        return f"{self._text}\n\nreport: {self.report}"

    __repr__ = __str__  # which a notebook shows


def summarise_comparison(folder: ComparisonFolder) -> ComparisonSummary:
    """Write the report and the results. An unfinished comparison gets only a report, on its whole seeds."""
    title, methods, planned = folder.plan()
    seeds = [seed for seed in range(planned) if all(folder.run(x, seed).finished() for x in methods)]
    if not seeds:
        raise InputError(f"{folder.path}: no seed has finished yet. Run its command again to resume it")
    runs = {method: [Trained.read(folder.run(method, seed).path) for seed in seeds] for method in methods}
    if len(lengths := {run.recipe.steps for outcomes in runs.values() for run in outcomes}) > 1:
        raise InputError(
            f"{folder.path}: its runs are not paired, as they made {min(lengths):,} to {max(lengths):,} steps"
        )
    comparison = Comparison(runs)
    unfinished = [f"Unfinished: {len(seeds)} of {planned} seeds have run."] if len(seeds) < planned else []
    write_report(folder.report, title, [run for x in runs.values() for run in x], unfinished)
    results = comparison.as_json()
    if not unfinished:
        folder.finish(results)

    gates = [gate_table(source, entries) for source, entries in separations(runs).items() if source != NOISE]
    parts = [
        f"{printable(table.caption)}\n\n{markdown(table.header, table.rows)}"
        for table in comparison.tables() + gates
    ]
    headline, sentences, _ = comparison.verdict()
    parts.append("± gives the 95% interval over seeds.")
    parts.append(textwrap.fill(" ".join([*unfinished, f"Verdict: {headline}.", *sentences]), 100))
    return ComparisonSummary(
        results["verdict"], results["finding"], folder.report, results, "\n\n".join(parts)
    )
