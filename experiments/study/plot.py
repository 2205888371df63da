"""Our effects with their intervals, beside the gains that the paper reports."""

import io
from collections.abc import Mapping
from typing import Any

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

# The table, row and column of the paper's nearest experiment with DBT.
_CLAIMS = {
    "cifar10": (8, "ResNet-110, 1/5, dbt", "CIFAR-10"),
    "cifar100": (8, "ResNet-110, 1/5, dbt", "CIFAR-100"),
    "faces": (3, "ResNet-50, dbt", "LFW"),
    "speakers": (9, "VGG-M, dbt", "LibriSpeech"),
}
_OURS: dict[str, Any] = {"color": "#0072b2", "marker": "D", "markersize": 5}
_SEEDS: dict[str, Any] = {
    "color": "#0072b2",
    "marker": "o",
    "markersize": 3.5,
    "alpha": 0.4,
    "markeredgewidth": 0,
}
_PAPER: dict[str, Any] = {"color": "#d55e00", "marker": "*", "markersize": 11}


def claim(problem: str) -> float:
    """The paper's gain in accuracy, in points."""
    number, row, column = _CLAIMS[problem]
    cells = {cell.row: cell for cell in TABLES[number].cells if cell.column == column}
    dbt, baseline = cells[row].paper, cells[cells[row].against].paper
    assert dbt is not None
    assert baseline is not None
    return float(np.sign(TABLES[number].factor) * (dbt - baseline))


def forest(panels: Mapping[str, Stage], ledger: Ledger) -> bytes:
    """An SVG with a panel for each title, which is the same for the same scores."""
    shown = {
        title: rows
        for title, stage in panels.items()
        if (rows := [x for x in effects(stage, ledger) if not x.is_first and len(x.gains)])
    }
    if not shown:
        raise InputError(f"{ledger.path}: has no pair of runs with test scores to plot")
    heights = [len(rows) for rows in shown.values()]
    figure = Figure(figsize=(7.5, 0.9 + 0.4 * len(shown) + 0.42 * sum(heights)), layout="constrained")
    column = figure.subplots(len(shown), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(column, shown.items(), strict=True):
        _draw(axes, rows)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    column[-1].set_xlabel("test accuracy, in points above the baseline")
    marks = {"our mean, 95% interval": _OURS, "one seed": _SEEDS, "the paper's, at its own scale": _PAPER}
    keys = [Line2D([], [], linestyle="", label=label, **style) for label, style in marks.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=3, frameon=False, fontsize=9)
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _draw(axes: Axes, shown: list[Effect]) -> None:
    axes.axvline(0, color="#444444", linewidth=1)
    for row, effect in enumerate(shown):
        mean = mean_of(effect.gains)
        axes.errorbar(mean.value, row, xerr=mean.margin, capsize=3, **_OURS)
        axes.plot(effect.gains, row + np.linspace(0.2, 0.36, len(effect.gains)), linestyle="", **_SEEDS)
        if effect.arm.name == DBT:
            axes.plot(claim(effect.block.problem.name), row - 0.25, **_PAPER)
    labels = [f"{x.block.problem.title}\n{x.arm.name}, {x.seeds} seeds" for x in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelbottom=True)
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right", "left"]].set_visible(False)
