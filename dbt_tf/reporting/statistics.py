"""Scores with their 95% intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Score:
    """A fraction. Its interval covers the luck of the test rows, not that of the training seed."""

    value: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.interval is None:
            return f"{self.value:.4f}"
        return f"{self.value:.4f} (95% interval {self.interval[0]:.4f} to {self.interval[1]:.4f})"


def share(hits: np.ndarray) -> Score:
    """The share of true values, with Wilson's interval."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), (float(low), float(high)))


def mean_of_folds(fractions: np.ndarray) -> Score:
    """The mean, with Student's t interval."""
    mean = float(fractions.mean())
    margin = float(stats.t.ppf(0.975, len(fractions) - 1) * stats.sem(fractions))
    return Score(mean, (max(mean - margin, 0.0), min(mean + margin, 1.0)))
