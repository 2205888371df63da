"""Draws the charts of `report.html` as SVG."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from scipy.special import expit

from dbt_tf.evaluation.statistics import mean_of
from dbt_tf.recipes.methods import METHODS
from dbt_tf.reporting.fonts import font_for
from dbt_tf.utils.environment import muted
from dbt_tf.utils.files import SIGNATURE
from dbt_tf.utils.text import printable

_INPUT_COLOURS = {"real": "#0072b2", "blurred real": "#56b4e9", "noise": "#777777", "outside": "#d55e00"}


def curve(title: str, lines: dict[str, np.ndarray]) -> bytes:
    """Draw one logged value over the steps. `lines` has rows of (step, value) for each method."""
    figure, axes = _chart(title, "step")
    figure.set_layout_engine(None)  # fitting the margins would take longer than the drawing
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.18, top=0.89)
    for method, points in lines.items():
        marker = "o" if len(points) < 15 else None
        axes.plot(
            *points.T, label=method, color=METHODS[method].colour, marker=marker, markersize=3, linewidth=1.2
        )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(lines) > 1:
        axes.legend(fontsize=7, frameon=False)
    return saved(figure, "svg")


def differences(gains: dict[str, np.ndarray], label: str, among: int) -> bytes:
    """Draw each arm's paired differences from the baseline, with their mean and its interval."""
    figure, axes = _chart(
        "Each seed, the mean and its 95% interval",
        label,
        width=4.8,
        height=1 + 0.45 * len(gains),
    )
    axes.axvline(0, color="#444444", linewidth=1)
    for row, (method, seeds) in enumerate(gains.items()):
        mean = mean_of(seeds, among)
        colour = METHODS[method].colour if method in METHODS else _INPUT_COLOURS["real"]
        spread = np.linspace(0.17, 0.37, len(seeds))  # so that equal differences all show
        axes.plot(seeds, row + spread, "o", color=colour, alpha=0.55, markersize=4, markeredgewidth=0)
        axes.errorbar(
            mean.value, row - 0.08, xerr=mean.margin, fmt="D", color=colour, capsize=3, markersize=5
        )
    axes.set(yticks=range(len(gains)), yticklabels=list(gains), ylim=(len(gains) - 0.4, -0.5))
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.grid(False, axis="y")
    return saved(figure, "svg")


def roc(lines: dict[str, tuple[str, bool, np.ndarray, np.ndarray]]) -> bytes:
    """Draw an ROC curve for each score.

    Args:
        lines: For each label: a colour, whether the score is a run's gate, its values on real inputs, and its
            values on other inputs.
    """
    from sklearn.metrics import roc_curve  # which a study can do without

    figure, axes = _chart("ROC", "share of the others let through", height=3)
    axes.plot([0, 1], [0, 1], color="#cccccc", linewidth=1)
    for name, (colour, is_gate, real, others) in lines.items():
        is_real = np.arange(len(real) + len(others)) < len(real)
        fpr, tpr, _ = roc_curve(is_real, np.concatenate([real, others]))
        width, style = (2, "-") if is_gate else (1.1, "--")
        axes.plot(fpr, tpr, color=colour, label=name, linewidth=width, linestyle=style)
    axes.set_ylabel("share of real inputs kept", fontsize=8)
    axes.legend(fontsize=6.5, loc="lower right", edgecolor="none")
    return saved(figure, "svg")


def histograms(scores: dict[str, np.ndarray], threshold: float, title: str) -> bytes:
    """Draw a histogram of the gate's score for each kind of input, and mark the threshold."""
    figure, axes = _chart("In-domain score", title, height=3)
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), 24)
    for name, values in scores.items():
        shares = np.histogram(values, edges)[0] / len(values)
        colour = _INPUT_COLOURS[name]
        axes.stairs(shares, edges, color=colour, label=name, linewidth=1.3)
        axes.stairs(shares, edges, color=colour, fill=True, alpha=0.12)
    axes.axvline(threshold, color="black", linewidth=1, linestyle=":", label="keeps 95% of real")
    axes.set_ylabel("share of inputs", fontsize=8)
    axes.legend(fontsize=7, frameon=False)
    return saved(figure, "svg")


def saving(lost: np.ndarray, gained: np.ndarray, chosen: tuple[float, float]) -> bytes:
    """Draw the share of time saved against that of real inputs lost, as an early exit's threshold rises."""
    figure, axes = _chart(
        "Time saved against real inputs lost", "real inputs lost (%)", width=4.8, height=2.6
    )
    axes.plot(100 * lost, 100 * gained, color=_INPUT_COLOURS["real"], linewidth=1.6)
    axes.plot(*100 * np.array(chosen), "o", color="black", markersize=5, label="the default")
    axes.set(xlim=(0, None), ylim=(min(0, 100 * gained.min() - 5), 100))
    axes.set_ylabel("time saved (%)", fontsize=8)
    axes.legend(fontsize=7, frameon=False, loc="lower right")
    return saved(figure, "svg")


def timeline(
    title: str, spans: dict[str, list[tuple[float, float]]], seconds: float, curve: np.ndarray | None = None
) -> bytes:
    """Draw a line for each label, with a bar from the start to the end of each of its events, as PNG.

    Args:
        curve: Rows of a second and the logit of DBT's head. Its chance is drawn below the labels.
    """
    lines = dict(enumerate(map(printable, spans)))
    if curve is not None:
        top, floor = len(spans), len(spans) + 2
        lines |= {top: "real", top + 1: "DBT's head", floor: "background"}
    depth = max(lines, default=0) + 0.5
    height = min(1.325 + 0.25 * depth, 100)
    figure, axes = _chart(title if spans else f"{title}: no event", "seconds", width=9, height=height)
    for row, own in enumerate(spans.values()):
        bars = [(start, end - start) for start, end in own]
        axes.broken_barh(bars, (row - 0.35, 0.7), color=_INPUT_COLOURS["real"], linewidth=0.6)
    if curve is not None:
        axes.plot(curve[:, 0], floor - 2 * expit(curve[:, 1]), color=_INPUT_COLOURS["outside"], linewidth=0.6)
    axes.set_yticks(list(lines), list(lines.values()), parse_math=False)
    axes.set(xlim=(0, seconds), ylim=(depth, -0.5))
    for text in (*axes.get_yticklabels(), *(x for x in axes.get_children() if isinstance(x, Text))):
        text.get_fontproperties().set_file(font_for(text.get_text()))
    with muted("matplotlib", UserWarning):  # of missing letters, as `font_for` has said
        return saved(figure, "png")


def saved(figure: Figure, kind: str) -> bytes:
    """Return the figure as the bytes of a file. `kind` is "svg" or "png"."""
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        format=kind,
        dpi=130,
        metadata={"Software": f"Drawn {SIGNATURE.decode()}"} if kind == "png" else None,
    )
    return buffer.getvalue()


def _chart(title: str, xlabel: str, width: float = 3.6, height: float = 2.4) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(printable(title), fontsize=10, loc="left", parse_math=False)
    axes.yaxis.set_major_formatter("{x:g}")  # a common factor above the axis would push the title out
    axes.set_xlabel(xlabel, fontsize=8)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes
