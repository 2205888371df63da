"""What an early exit loses and saves. A head stops inputs early, and a gate judges the rest."""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.gate import threshold

HEAD_KEEP = 0.99
BACKGROUND = 0.9  # the share of a stream that is assumed to be


class Costs(NamedTuple):
    """Of the layers up to the head's answer, and of the rest, as shares of the network without a head."""

    early: float
    late: float


def head_keep(keep: float) -> float:
    """Of the real inputs that both stages may lose, the head takes at most half."""
    return max(HEAD_KEEP, (1 + keep) / 2)


def stopped(real: np.ndarray, noise: np.ndarray, keep: float = HEAD_KEEP) -> float:
    """The share of the noise that a head stops, if it is to keep so many real inputs."""
    return float(np.mean(noise < threshold(real, keep)))


def time_share(costs: Costs, real: np.ndarray, noise: np.ndarray, keep: float = HEAD_KEEP) -> float:
    """The expected cost of a stream, from the head's scores on both kinds of input."""
    passing = (1 - BACKGROUND) * keep + BACKGROUND * (1 - stopped(real, noise, keep))
    return costs.early + passing * costs.late
