"""Draws the figures of the paper's experiments as PNG."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from dbt_tf.data.formats.images import grid
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.evaluation.statistics import mean_of
from dbt_tf.recipes.methods import BASELINE, DBT, METHODS
from dbt_tf.reporting.charts import saved
from dbt_tf.utils.text import printable


def effects(metric: str, setting: str, gains: dict[int, np.ndarray]) -> bytes:
    """Draw each seed's gain over its baseline, with their mean and its interval, by a setting's value."""
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color=METHODS[BASELINE].colour, linewidth=1)
    for value, seeds in gains.items():
        mean = mean_of(seeds)
        axes.plot(np.full(len(seeds), value + 0.08), seeds, ".", color=METHODS[DBT].colour, alpha=0.4)
        axes.errorbar(value, mean.value, mean.margin, fmt="o", color=METHODS[DBT].colour, capsize=3)
    axes.set_title(
        f"{printable(metric)}: seeds, mean and 95% interval", fontsize=10, loc="left", parse_math=False
    )
    axes.set(xlabel=setting, ylabel="DBT minus baseline, in points", xticks=list(gains))
    axes.set_xlim(min(gains) - 0.5, max(gains) + 0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return saved(figure, "png")


def circles(
    panels: dict[str, tuple[np.ndarray, np.ndarray | None]], labels: np.ndarray, names: list[str]
) -> bytes:
    """Draw 2-d features on the unit circle. Each panel has those of labelled rows, and of any noise."""
    figure = Figure(figsize=(4.2 * len(panels), 5), layout="constrained")
    for axes, (title, (rows, noise)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.add_patch(Circle((0, 0), 1, fill=False, color="#cccccc", zorder=0))
        groups = {name: unit(rows[labels == label]) for label, name in enumerate(names)}
        colours = colormaps["Dark2"](np.arange(len(names))).tolist()
        if noise is not None:
            groups["noise"] = 0.92 * unit(noise)  # just inside, so that it hides nothing
        for (name, points), colour in zip(groups.items(), [*colours, "black"], strict=False):
            axes.scatter(*points.T, s=14, color=colour, alpha=0.25, linewidths=0)
            label_radius = 0.7 if name == "noise" else 1.2
            x, y = label_radius * unit(points.mean(axis=0, keepdims=True))[0]
            axes.text(x, y, name, color=colour, ha="center", va="center", fontweight="bold")
        axes.set(title=title, aspect="equal", xlim=(-1.4, 1.4), ylim=(-1.35, 1.35))
        axes.set_axis_off()
    return saved(figure, "png")


def picture_rows(title: str, rows: dict[str, np.ndarray]) -> bytes:
    """Draw square RGB pictures in labelled rows."""
    columns = max(6, *map(len, rows.values()))
    figure = Figure(figsize=(1.2 + 1.05 * columns, 0.4 + 1.15 * len(rows)), layout="constrained")
    figure.suptitle(printable(title), fontsize=11, parse_math=False)
    all_axes = figure.subplots(len(rows), squeeze=False)[:, 0]
    for axes, (label, images) in zip(all_axes, rows.items(), strict=True):
        axes.imshow(grid(images, columns))
        axes.set_ylabel(printable(label), rotation=0, ha="right", va="center", parse_math=False)
        axes.set(xticks=[], yticks=[], frame_on=False)
    return saved(figure, "png")
