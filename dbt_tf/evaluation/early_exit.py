"""What an early exit loses and saves. A head stops inputs early, and a gate judges the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.gate import threshold

HEAD_KEEP = 0.99  # the least share of real inputs that the head lets through
BACKGROUND = 0.9  # the share of a stream of inputs that is assumed to be noise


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
