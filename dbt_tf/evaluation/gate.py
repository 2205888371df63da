"""What a gate keeps, and what an early exit loses and saves. Both keep the inputs from a threshold up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KEEP = 0.95

HEAD_KEEP = 0.99  # the least share of real inputs that the head lets through
BACKGROUND = 0.9  # the share of a stream of inputs that is assumed to be noise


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


class Costs(NamedTuple):
    """The work up to the head's answer and the work after it, as shares of the network's without a head."""

    early: float
    late: float


def head_keep(keep: float) -> float:
    """Return the share of real inputs that the head must keep, if both stages together must keep `keep`.

    The head gets at most half of the allowed loss.
    """
    return max(HEAD_KEEP, (1 + keep) / 2)


def stopped(real: NDArray[np.floating], noise: NDArray[np.floating], keep: float = HEAD_KEEP) -> float:
    """Return the share of `noise` scores below the threshold that keeps the share `keep` of `real` ones."""
    return float(np.mean(noise < threshold(real, keep)))


def time_share(
    costs: Costs, real: NDArray[np.floating], noise: NDArray[np.floating], keep: float = HEAD_KEEP
) -> float:
    """Return the expected cost per input, given the head's scores on real inputs and on noise."""
    passing = (1 - BACKGROUND) * keep + BACKGROUND * (1 - stopped(real, noise, keep))
    return costs.early + passing * costs.late
