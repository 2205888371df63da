"""Sums a comparison's folder up: as `results.json`, `report.html` and text for the terminal."""

from dbt_tf.reporting.comparison import Comparison
from dbt_tf.reporting.gates import NOISE, gate_table, separations
from dbt_tf.reporting.page import Summary, as_text, tidy_rows
from dbt_tf.reporting.report import write_report
from dbt_tf.runs.comparison import ComparisonFolder
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError


def summarise_comparison(folder: ComparisonFolder) -> Summary:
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
    text = as_text(comparison.tables() + gates, comparison.verdict(), unfinished)
    return Summary(
        results["verdict"], comparison.finding, folder.report, results, tidy_rows(comparison.metrics), text
    )
