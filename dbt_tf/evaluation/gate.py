"""A score as a gate, which keeps the inputs at or above a threshold. Real inputs are the positives."""

import math

import numpy as np
from numpy.typing import NDArray

KEEP = 0.95


def threshold(real: NDArray[np.floating], keep: float) -> float:
    """Return the highest threshold that is expected to keep at least `keep` of new scores like `real`.

    A new score falls below the k-th lowest of n with a chance of k / (n + 1). With fewer than
    `enough_for(keep)` scores, even the lowest keeps less.
    """
    rank = math.floor(round((1 - keep) * (len(real) + 1), 9))
    return float(np.sort(real)[max(rank, 1) - 1])


def enough_for(keep: float) -> int:
    """Return the fewest real scores from which `threshold` can keep the share `keep`."""
    return math.ceil(round(keep / (1 - keep), 9))


def fpr_at_95_tpr(real: NDArray[np.floating], outside: NDArray[np.floating]) -> float:
    """Return the share of `outside` scores that pass the highest threshold that keeps 95% of `real`."""
    return float(np.mean(outside >= np.sort(real)[len(real) // 20]))
