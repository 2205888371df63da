"""What a gate keeps, and what an early exit loses and saves. Both keep the inputs from a threshold up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KEEP = 0.95

HEAD_KEEP = 0.99  # the least share of real inputs that the head lets through
BACKGROUND = 0.9  # the share of a stream of inputs that is assumed to be noise

_MOST_NOISE_ACCEPTED, _LEAST_REAL_ACCEPTED = 0.25, 0.5
_NOISE_TO_STOP = 0.95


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


def gate_fails(real_accepted: float, noise_accepted: float) -> bool:
    """Return whether a gate that accepts these shares of its run's own held-out inputs is of no use."""
    return noise_accepted > _MOST_NOISE_ACCEPTED or real_accepted < _LEAST_REAL_ACCEPTED


class Costs(NamedTuple):
    """The work up to the head's answer and the work after it, as shares of the network's without a head."""

    early: float
    late: float

    def per_input(self, real_kept: float, noise_stopped: float) -> float:
        """Return the expected cost in a stream that is mostly background."""
        return self.early + ((1 - BACKGROUND) * real_kept + BACKGROUND * (1 - noise_stopped)) * self.late


def head_keep(keep: float) -> float:
    """Return the share of real inputs that the head must keep, if both stages together must keep `keep`.

    The head gets at most half of the allowed loss.
    """
    return max(HEAD_KEEP, (1 + keep) / 2)


def _head_ceiling(noise: NDArray[np.floating]) -> float:
    """Return the highest threshold that a head needs: a logit of 0, or what it takes to stop most noise.

    A threshold right under the real inputs would stop little more, and would lose those of a new speaker.
    """
    return max(0.0, float(np.quantile(noise, _NOISE_TO_STOP))) if len(noise) else math.inf


def head_threshold(reals: Sequence[NDArray[np.floating]], noise: NDArray[np.floating], keep: float) -> float:
    """Return the score from which a head passes an input, so that it keeps `keep` of each of the `reals`."""
    return min(_head_ceiling(noise), *(threshold(real, keep) for real in reals))


def stopped(real: NDArray[np.floating], noise: NDArray[np.floating], keep: float = HEAD_KEEP) -> float:
    """Return the share of `noise` that a head stops, if it must keep the share `keep` of `real` inputs."""
    return float(np.mean(noise < head_threshold([real], noise, keep)))


def time_share(
    costs: Costs, real: NDArray[np.floating], noise: NDArray[np.floating], keep: float = HEAD_KEEP
) -> float:
    """Return the expected cost per input, given the head's scores on real inputs and on noise."""
    return costs.per_input(keep, stopped(real, noise, keep))
