"""Scores with their 95% intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

BETTER, WORSE, NO_DIFFERENCE, TOO_FEW = "better", "worse", "no measurable difference", "too few seeds to tell"


@dataclass(frozen=True)
class Score:
    """A measured value. In a single run, its interval covers the luck of the test rows, not of the seed."""

    value: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        return f"{self.value:.4f}" + (f" ({self.interval_text()})" if self.interval else "")

    @property
    def margin(self) -> float | None:
        """How far the interval reaches above the value: for a mean, half its width."""
        return self.interval[1] - self.value if self.interval else None

    def interval_text(self, remark: str = "") -> str:
        text = "95% interval {:.4f} to {:.4f}".format(*self.interval) if self.interval else ""
        return "; ".join(filter(None, [text, remark]))


def share(hits: np.ndarray) -> Score:
    """The share of true values, with Wilson's interval."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), (float(low), float(high)))


def mean_share(hits: np.ndarray, sizes: np.ndarray) -> Score:
    """The mean of several shares. Its interval joins their Wilson's intervals (Zou and Donner 2008)."""
    shares, square = hits / sizes, stats.norm.ppf(0.975) ** 2
    middle = (hits + square / 2) / (sizes + square)
    half = np.sqrt(square * (hits * (1 - shares) + square / 4)) / (sizes + square)
    below, above = (
        float(np.linalg.norm(end - shares)) / len(shares) for end in (middle - half, middle + half)
    )
    mean = float(shares.mean())
    return Score(mean, (max(mean - below, 0.0), min(mean + above, 1.0)))


def mean_of(values: np.ndarray) -> Score:
    """The mean, with Student's t interval if there are several values."""
    mean = float(values.mean())
    if len(values) < 2:
        return Score(mean)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Score(mean, (mean - margin, mean + margin))


def mean_of_folds(fractions: np.ndarray, rows: int) -> Score:
    """Folds that all score alike show no spread to judge by, and get Wilson's interval over all `rows`."""
    if not np.ptp(fractions):
        return Score(float(fractions[0]), share(np.arange(rows) < round(fractions[0] * rows)).interval)
    mean = mean_of(fractions)
    assert mean.interval is not None
    return Score(mean.value, (max(mean.interval[0], 0.0), min(mean.interval[1], 1.0)))


def plus_minus(values: np.ndarray, sign: str = "") -> str:
    """The mean over seeds, and half the width of its 95% interval. `sign` is "+" for a difference."""
    mean = mean_of(values)
    return f"{mean.value:{sign}.2f}" + (f" ± {mean.margin:.2f}" if mean.interval else "")


def finding(differences: np.ndarray) -> str:
    """What paired differences show, in words."""
    interval = mean_of(differences).interval
    # Scores on few rows can differ by the very same amount in each seed, and then show no spread to judge by.
    if interval is None or (np.ptp(differences) < 1e-9 and abs(differences[0]) > 1e-9):
        return TOO_FEW
    return BETTER if interval[0] > 0 else WORSE if interval[1] < 0 else NO_DIFFERENCE


def auroc(positives: np.ndarray, negatives: np.ndarray) -> Score:
    """The chance that a positive outscores a negative, ties counting half, with DeLong's interval.

    Sets that do not overlap get no interval: DeLong's would have no width, however few the inputs.
    """
    ranks = np.split(stats.rankdata(np.concatenate([positives, negatives])), [len(positives)])
    beaten = (ranks[0] - stats.rankdata(positives)) / len(negatives)
    beating = (ranks[1] - stats.rankdata(negatives)) / len(positives)
    area = float(beaten.mean())
    if min(len(positives), len(negatives)) < 2:
        return Score(area)
    margin = float(stats.norm.ppf(0.975) * np.hypot(stats.sem(beaten), stats.sem(beating)))
    return Score(area, (max(area - margin, 0.0), min(area + margin, 1.0)) if margin else None)
