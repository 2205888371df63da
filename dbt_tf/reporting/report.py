"""`report.html`: one self-contained page for a run, or for paired runs of several methods."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from dbt_tf.data.formats.images import encode, grid
from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.evaluation.statistics import Score
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.recipes.methods import DBT, METHODS
from dbt_tf.reporting import charts, gates
from dbt_tf.reporting.comparison import Comparison
from dbt_tf.reporting.gates import exit_section
from dbt_tf.reporting.page import differences_chart, svg, write_page
from dbt_tf.reporting.paired import Table
from dbt_tf.reporting.scores import Confusion, headlines, outside_tests, report_data_of
from dbt_tf.runs.measurements import OUTSIDE, place_of
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.files import writing_csv
from dbt_tf.utils.progress import duration

Runs = dict[str, list[Trained]]  # by method, in the order of the seeds


def refresh_report(folder: Path) -> None:
    """Write a run's page from its folder, with all that has been scored since it finished, and its curves."""
    run = Trained.read(folder)
    write_report(run.folder.report, run.description.title, [run])
    if not run.recipe.frozen and (curves := report_data_of(run).curves):
        with writing_csv(run.folder.curves) as table:
            table.writerow(["step", "name", "value"])
            table.writerows([int(step), name, value] for name, own in curves.items() for step, value in own)


def write_report(path: Path, title: str, trained: list[Trained], warnings: Sequence[str] = ()) -> None:
    """Write the page of one run, or of the baseline, DBT and any other methods, all with the same seeds."""
    runs: Runs = {}
    for run in trained:
        runs.setdefault(run.recipe.method, []).append(run)
    featured = runs.get(DBT, trained)
    shown = featured[0]
    confusions = {
        split: Confusion.summed(
            shown.description.class_names, [report_data_of(run).confusions[split] for run in featured]
        )
        for split in report_data_of(shown).confusions
    }
    early_exit = exit_section(shown) if len(runs) == 1 and not shown.recipe.has_gallery else None
    subtitle, recipe = shown.recipe.summary, shown.recipe
    if len(runs) > 1:
        subtitle += f", {len(featured)} paired seed(s)"
    elif report_data_of(shown).curves:
        subtitle += f", {recipe.method}, seed {recipe.seed}"
    write_page(
        path,
        "report",
        **(_of_comparison(Comparison(runs)) if len(runs) > 1 else _of_run(shown)),
        title=title,
        subtitle=subtitle,
        data=report_data_of(shown),
        probes=shown.probes,
        settings=_settings(shown),
        seeds=len(featured),
        warnings=[*warnings, *_warnings(trained)],
        curves={} if shown.recipe.frozen or not report_data_of(shown).curves else _curves(runs, shown),
        gates=_gates(runs, shown),
        rejections=_score_table(
            "The share that DBT's head (the detector) takes for noise", shown, "detector/"
        ),
        exit=early_exit,
        exit_chart=early_exit and svg(early_exit.chart),
        confusions=confusions,
        samples={
            name: _png(grid(images, columns=8)) for name, images in report_data_of(shown).samples.items()
        },
        time=duration(shown.results["training_seconds"]) if report_data_of(shown).curves else None,
    )


def _of_comparison(comparison: Comparison) -> dict[str, object]:
    main = comparison.metrics[0]
    tables = [*comparison.tables(), main.by_seed("Method")]
    return {"verdict": comparison.verdict(), "differences": differences_chart(main), "tables": tables}


def _of_run(run: Trained) -> dict[str, object]:
    tables = [_score_table("When training ended", run)] if headlines(run) else []
    verdict = resolve_name(KINDS[run.recipe.kind].verdict)(run)
    return {"verdict": verdict, "tables": [*tables, *_later_scores(run)]}


def _settings(run: Trained) -> list[str]:
    """Return the recipe's settings. A linear head may end up at another split than the recipe's."""
    recipe, head = run.recipe, run.head
    if head is None or head.split == recipe.split or recipe.has_gallery:
        return [*recipe.settings()]
    if recipe.frozen:
        return [*replace(recipe, split=head.split).settings()]
    return [*recipe.settings(), f"(split is for training; the final head is at {place_of(head.split)})"]


def _score_table(caption: str, run: Trained, prefix: str = "") -> Table:
    names = [name for name in run.scores if name.startswith(prefix)] if prefix else headlines(run)
    rows = [
        [name, _figure(name, run.scores[name].value), _interval(name, run.scores[name])] for name in names
    ]
    return Table(caption, ["Metric", "Score", "95% interval"], rows)


def _later_scores(run: Trained) -> list[Table]:
    return [
        Table(
            evaluation.title or key.rpartition("-")[0],
            ["Metric", "Score", ""],
            [
                [name, _figure(name, value), _note(name, evaluation.notes.get(name, ""))]
                for name, value in evaluation.metrics.items()
            ],
        )
        for key, evaluation in run.evaluations.items()
        if not key.startswith(f"{OUTSIDE}-")
    ]


def _warnings(trained: list[Trained]) -> list[str]:
    """Return each of the runs' warnings once. Those that differ only in their figures count as one."""
    alike: dict[str, list[tuple[str, Trained]]] = {}
    for run in trained:
        later = (x.details.get("warnings", ()) for x in run.evaluations.values())
        for warning in [*run.results["warnings"], *(text for texts in later for text in texts)]:
            opening = "".join(letter for letter in warning.partition(":")[0] if not letter.isdigit())
            alike.setdefault(opening, []).append((warning, run))
    texts = []
    for (warning, run), *others in alike.values():
        where = f"In {1 + len(others)} run(s), such as {run.recipe.method} with seed {run.recipe.seed}: "
        texts.append(warning if 1 + len(others) == len(trained) else where + warning)
    return texts


def _curves(runs: Runs, shown: Trained) -> dict[str, str]:
    logged = dict.fromkeys(
        name
        for seeds in runs.values()
        for name in report_data_of(seeds[0]).curves
        if name.startswith("train/")
    )
    return {
        name: svg(
            charts.curve(
                name,
                {
                    x: _mean_curve(seeds, name)
                    for x, seeds in runs.items()
                    if all(name in report_data_of(y).curves for y in seeds)
                },
            )
        )
        for name in [*headlines(shown), *logged]
    }


def _mean_curve(seeds: list[Trained], name: str) -> np.ndarray:
    """Return the mean at the steps that every seed logged. A resumed run logs one more."""
    curves = [{int(step): value for step, value in report_data_of(run).curves[name]} for run in seeds]
    steps = sorted(set(curves[0]).intersection(*curves))
    return np.array([[step, np.mean([curve[step] for curve in curves])] for step in steps])


def _gates(runs: Runs, shown: Trained) -> list[dict[str, object]]:
    sections, tests = [], {evaluation.title: evaluation for evaluation in outside_tests(shown)}
    for title, entries in gates.separations(runs).items():
        details = tests[title].details if title in tests else {}
        (gate,) = details.get("gate", [shown.own_gate])
        lines = {
            gates.label(method, kind): (
                (METHODS[method] if len(runs) > 1 else GATE_SCORES[kind]).colour,
                kind == (runs[method][0].own_gate if len(runs) > 1 else gate),
                *seeds[0],
            )
            for (method, kind), seeds in entries.items()
        }
        pictures = {"ROC curves": svg(charts.roc(lines))}
        if own := entries.get((shown.recipe.method, gate)):
            (real, others), name = own[0], f"the {GATE_SCORES[gate].title} score"
            scores = {"real": real, "noise" if title == gates.NOISE else "outside": others}
            if title == gates.NOISE and "blurred_real" in shown.probes:
                scores["blurred real"] = shown.probes["blurred_real"][gate]
            pictures[name] = svg(charts.histograms(scores, threshold(real, KEEP), name))
        table, nearest = gates.gate_table(title, entries), details.get("nearest", [])
        sections.append(
            {"table": table, "pictures": pictures, "is_noise": title == gates.NOISE, "nearest": nearest}
        )
    return sections


def _figure(name: str, value: float) -> str:
    """Return a metric as a percentage, unless its name ends in a unit."""
    return f"{value:.1f}" if name.endswith(("_per_hour", "_degrees")) else f"{value:.1%}"


def _interval(name: str, score: Score) -> str:
    return " to ".join(_figure(name, end) for end in score.interval or ())


def _note(name: str, note: str) -> str:
    """Return a stored note, with the ends of its interval in the form of its metric."""
    return re.sub(r"-?\d+\.\d{4}\b", lambda end: _figure(name, float(end[0])), note)


def _png(pixels: np.ndarray) -> str:
    return f"data:image/png;base64,{base64.b64encode(encode(pixels, '.png')).decode()}"
