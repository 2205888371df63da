"""Plots our gains in accuracy with their intervals, beside the gains that the paper reports."""

import io
from collections.abc import Mapping
from typing import TypedDict

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dbt_tf.evaluation.statistics import mean_of
from dbt_tf.recipes.methods import DBT
from dbt_tf.utils.errors import InputError
from experiments.study.design import Stage
from experiments.study.effects import Effect, effects
from experiments.study.ledger import Ledger
from experiments.tables.paper import TABLES

# For each problem, the table, row and column of the paper's nearest experiment with DBT.
_PAPER_CELLS = {
    "cifar10": (8, "ResNet-110, 1/5, dbt", "CIFAR-10"),
    "cifar100": (8, "ResNet-110, 1/5, dbt", "CIFAR-100"),
    "faces": (3, "ResNet-50, dbt", "LFW"),
    "speakers": (9, "VGG-M, dbt", "LibriSpeech"),
}


class _MarkerStyle(TypedDict, total=False):
    color: str
    marker: str
    markersize: float
    markeredgewidth: float
    alpha: float


_MEAN = _MarkerStyle(color="#0072b2", marker="D", markersize=5)
_SEED = _MarkerStyle(color="#0072b2", marker="o", markersize=3.5, markeredgewidth=0, alpha=0.4)
_PAPER = _MarkerStyle(color="#d55e00", marker="*", markersize=11)
_LEGEND = {"our mean, 95% interval": _MEAN, "one seed": _SEED, "the paper's, at its own scale": _PAPER}


def paper_gain(problem: str) -> float:
    """Return the gain in accuracy, in points, that the paper reports for DBT on the problem of this name."""
    number, row, column = _PAPER_CELLS[problem]
    table = TABLES[number]
    cells = {cell.row: cell for cell in table.cells if cell.column == column}
    dbt = cells[row]
    baseline = cells[dbt.against]
    assert dbt.paper is not None
    assert baseline.paper is not None
    if table.factor < 0:  # the table prints error rates
        return baseline.paper - dbt.paper
    return dbt.paper - baseline.paper


def forest_plot(panels: Mapping[str, Stage], ledger: Ledger) -> bytes:
    """Return an SVG with a panel for each stage that has a pair of runs. Equal scores give equal bytes.

    Args:
        panels: The stages, by the titles of their panels.
    """
    rows_by_title = {}
    for title, stage in panels.items():
        rows = [effect for effect in effects(stage, ledger) if effect.has_runs and not effect.is_baseline]
        if rows:
            rows_by_title[title] = rows
    if not rows_by_title:
        raise InputError(f"{ledger.path}: has no pair of runs with test scores to plot")

    row_counts = [len(rows) for rows in rows_by_title.values()]
    height = 0.9 + 0.4 * len(row_counts) + 0.42 * sum(row_counts)
    figure = Figure(figsize=(7.5, height), layout="constrained")
    column = figure.subplots(len(row_counts), sharex=True, squeeze=False, height_ratios=row_counts)[:, 0]
    for axes, (title, rows) in zip(column, rows_by_title.items(), strict=True):
        _draw_panel(axes, rows)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    column[-1].set_xlabel("test accuracy, in points above the baseline")
    handles = [Line2D([], [], linestyle="", label=label, **style) for label, style in _LEGEND.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False, fontsize=9)

    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _draw_panel(axes: Axes, rows: list[Effect]) -> None:
    """Draw each effect as a row: its mean and interval, its seeds below, and the paper's gain above."""
    axes.axvline(0, color="#444444", linewidth=1)
    labels = []
    for y, effect in enumerate(rows):
        problem = effect.block.problem
        mean = mean_of(effect.gains)
        axes.errorbar(mean.value, y, xerr=mean.margin, capsize=3, **_MEAN)
        axes.plot(effect.gains, y + np.linspace(0.2, 0.36, len(effect.gains)), linestyle="", **_SEED)
        if effect.arm.name == DBT:
            axes.plot(paper_gain(problem.name), y - 0.25, **_PAPER)
        labels.append(f"{problem.title}\n{effect.arm.name}, {effect.seeds} seeds")
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelbottom=True)
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right", "left"]].set_visible(False)
