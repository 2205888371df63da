"""Pictures for reports and contact sheets."""

from __future__ import annotations

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {
    "baseline": "#777777",
    "dbt": "#0072b2",
    "background-class": "#e69f00",
    "dbt+background-class": "#009e73",
}


def curve(title: str, lines: dict[str, list[list[float]]]) -> bytes:
    """An SVG of one logged value over the steps, with a line for each method."""
    figure = Figure(figsize=(3.6, 2.4), layout="constrained")
    axes = figure.subplots()
    for method, points in lines.items():
        marker = "o" if len(points) < 15 else None
        axes.plot(*np.transpose(points), label=method, color=_COLOURS[method], marker=marker, markersize=3)
    axes.set_title(title, fontsize=10, loc="left", parse_math=False)
    axes.set_xlabel("step", fontsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8, frameon=False)
    figure.savefig(buffer := io.BytesIO(), format="svg")
    return buffer.getvalue()


def grid(images: np.ndarray, columns: int) -> np.ndarray:
    """Lays equal-sized RGB images out in rows, on white."""
    padded = np.pad(images, [(0, -len(images) % columns), (1, 1), (1, 1), (0, 0)], constant_values=255)
    _, height, width, _ = padded.shape
    return padded.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, columns * width, 3)
