"""A score as a gate, which keeps the inputs at or above a threshold. Real inputs are the positives."""

import math

import numpy as np

KEEP = 0.95


def threshold(real: np.ndarray, keep: float) -> float:
    """The highest threshold that is expected to keep at least `keep` of new inputs like the `real` ones.

    A new score falls below the k-th lowest of n with a chance of k / (n + 1). With fewer than
    `enough_for(keep)` scores, even the lowest keeps less.
    """
    rank = math.floor(round((1 - keep) * (len(real) + 1), 9))
    return float(np.sort(real)[max(rank, 1) - 1])


def enough_for(keep: float) -> int:
    return math.ceil(round(keep / (1 - keep), 9))


def fpr_at_95_tpr(real: np.ndarray, outside: np.ndarray) -> float:
    """The share of outside inputs that pass the highest threshold that keeps 95% of these real ones."""
    return float(np.mean(outside >= np.sort(real)[len(real) // 20]))
