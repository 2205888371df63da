"""Scores with their 95% intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

BETTER = "better"
WORSE = "worse"
NO_DIFFERENCE = "no measurable difference"
TOO_FEW = "too few seeds to tell"
NO_VERDICT = "no verdict"


@dataclass(frozen=True)
class Score:
    """A measured value. In a single run, its interval covers the luck of the test rows, not of the seed."""

    value: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.interval:
            return f"{self.value:.4f} ({self.interval_text()})"
        return f"{self.value:.4f}"

    @property
    def margin(self) -> float | None:
        """How far the interval reaches above the value: for a mean, half its width."""
        return self.interval[1] - self.value if self.interval else None

    def interval_text(self, remark: str = "") -> str:
        """Return the interval in words, followed by any `remark`."""
        text = "95% interval {:.4f} to {:.4f}".format(*self.interval) if self.interval else ""
        return "; ".join(filter(None, [text, remark]))


def share(hits: NDArray[np.bool_]) -> Score:
    """Return the share of true values, with Wilson's interval."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), (float(low), float(high)))


def mean_share(hits: NDArray[np.number], sizes: NDArray[np.integer]) -> Score:
    """Return the mean of `hits / sizes`. Its interval joins their Wilson intervals (Zou and Donner 2008)."""
    shares = hits / sizes
    z_squared = stats.norm.ppf(0.975) ** 2
    middle = (hits + z_squared / 2) / (sizes + z_squared)
    half_width = np.sqrt(z_squared * (hits * (1 - shares) + z_squared / 4)) / (sizes + z_squared)
    below = float(np.linalg.norm(middle - half_width - shares)) / len(shares)
    above = float(np.linalg.norm(middle + half_width - shares)) / len(shares)
    mean = float(shares.mean())
    return Score(mean, (max(mean - below, 0.0), min(mean + above, 1.0)))


def mean_of(values: NDArray[np.floating], among: int = 1) -> Score:
    """Return the mean, with Student's t interval if there are several values.

    Args:
        among: The number of such intervals that must all hold at once. Bonferroni's rule widens each.
    """
    mean = float(values.mean())
    if len(values) < 2:
        return Score(mean)
    margin = float(stats.t.ppf(1 - 0.025 / among, len(values) - 1) * stats.sem(values))
    return Score(mean, (mean - margin, mean + margin))


def ratio_of(parts: NDArray[np.number], wholes: NDArray[np.number]) -> Score:
    """Return the ratio of two sums. Its interval takes each part with its whole as one observation."""
    value = float(parts.sum() / wholes.sum())
    margin = mean_of((parts - value * wholes) / wholes.mean()).margin
    return Score(value, None if margin is None else (value - margin, value + margin))


def paired_gain(hits: NDArray[np.bool_], others: NDArray[np.bool_], groups: np.ndarray | None) -> Score:
    """Return by how much the share of `hits` exceeds that of `others` on the same rows.

    The interval is Agresti and Min's (2005), or that over the rows' `groups` if that is wider.
    """
    gains, padded = hits.astype(float) - others, len(hits) + 2
    margin = stats.norm.ppf(0.975) * np.sqrt(np.abs(gains).sum() + 1 - gains.sum() ** 2 / padded) / padded
    if groups is not None:
        _, numbers = np.unique(groups, return_inverse=True)
        margin = max(margin, ratio_of(np.bincount(numbers, gains), np.bincount(numbers)).margin or 0.0)
    gain = float(gains.mean())
    return Score(gain, (max(gain - float(margin), -1.0), min(gain + float(margin), 1.0)))


def mean_of_folds(fractions: NDArray[np.floating], rows: int) -> Score:
    """Return the mean of the folds' accuracies, with Student's t interval, clipped to between 0 and 1.

    Folds that all score alike show no spread to judge by, and get Wilson's interval over all `rows`.
    """
    if np.ptp(fractions) == 0:
        hits = np.arange(rows) < round(fractions[0] * rows)
        return Score(float(fractions[0]), share(hits).interval)
    mean = mean_of(fractions)
    assert mean.interval is not None
    return Score(mean.value, (max(mean.interval[0], 0.0), min(mean.interval[1], 1.0)))


def plus_minus(values: NDArray[np.floating], sign: str = "") -> str:
    """Format the mean over seeds, and half the width of its 95% interval. `sign` is "+" for a difference."""
    mean = mean_of(values)
    text = f"{mean.value:{sign}.2f}"
    return f"{text} ± {mean.margin:.2f}" if mean.interval else text


def finding(differences: NDArray[np.floating], among: int = 1) -> str:
    """Return what paired differences show: `BETTER`, `WORSE`, `NO_DIFFERENCE` or `TOO_FEW`."""
    interval = mean_of(differences, among).interval
    # Scores on few rows can differ by the very same amount in each seed, and then show no spread to judge by.
    if interval is None or (np.ptp(differences) < 1e-9 and abs(differences[0]) > 1e-9):
        return TOO_FEW
    low, high = interval
    if low > 0:
        return BETTER
    if high < 0:
        return WORSE
    return NO_DIFFERENCE


def auroc(positives: NDArray[np.floating], negatives: NDArray[np.floating]) -> Score:
    """Return the chance that a positive outscores a negative, ties counting half, with DeLong's interval.

    For sets that do not overlap, that would have no width, however few the inputs. They get the exact
    interval for as many independent pairs as the smaller set has inputs, all won or all lost.
    """
    ranks = stats.rankdata(np.concatenate([positives, negatives]))
    positive_ranks, negative_ranks = np.split(ranks, [len(positives)])
    # DeLong's placement values: the share of the other set that each score beats.
    positive_placements = (positive_ranks - stats.rankdata(positives)) / len(negatives)
    negative_placements = (negative_ranks - stats.rankdata(negatives)) / len(positives)
    area = float(positive_placements.mean())
    pairs = min(len(positives), len(negatives))
    if area in (0, 1):
        low, high = stats.binomtest(round(area * pairs), pairs).proportion_ci()
        return Score(area, (float(low), float(high)))
    if pairs < 2:
        return Score(area)
    standard_error = np.hypot(stats.sem(positive_placements), stats.sem(negative_placements))
    margin = float(stats.norm.ppf(0.975) * standard_error)
    return Score(area, (max(area - margin, 0.0), min(area + margin, 1.0)) if margin else None)
