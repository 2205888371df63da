"""Our effects with their intervals, beside the gains that the paper reports."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dbt_tf.reporting.statistics import mean_of
from experiments.study.design import Stage
from experiments.study.effects import effects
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


def forest(stage: Stage, ledger: Ledger) -> bytes:
    """An SVG, which is the same for the same scores."""
    shown = [x for x in effects(stage, ledger) if not x.is_first and len(x.gains)]
    figure = Figure(figsize=(7.5, 1.3 + 0.42 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="#444444", linewidth=1)
    for row, effect in enumerate(shown):
        mean = mean_of(effect.gains)
        axes.errorbar(mean.value, row, xerr=mean.margin, capsize=3, **_OURS)
        axes.plot(effect.gains, row + np.linspace(0.2, 0.36, len(effect.gains)), linestyle="", **_SEEDS)
        if effect.arm.method == "dbt":
            axes.plot(claim(effect.block.problem.name), row - 0.25, **_PAPER)
    labels = [f"{x.block.problem.title}\n{x.arm.name}, {x.seeds} seeds" for x in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=9)
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="test accuracy, in points above the baseline")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right", "left"]].set_visible(False)
    marks = {"our mean, 95% interval": _OURS, "one seed": _SEEDS, "the paper's, at its own scale": _PAPER}
    keys = [Line2D([], [], linestyle="", label=label, **style) for label, style in marks.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=3, frameon=False, fontsize=9)
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()
