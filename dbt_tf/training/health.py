"""Signs that training has gone wrong."""

import math
from itertools import pairwise

from dbt_tf.runs.checkpoints import diverged

_COLLAPSE_FACTOR = 5
_LEAST_HITS = 50  # fewer, and a peak may be luck
_OVERFLOWS_AT_FIRST = 15


def require_finite(loss: float, step: int) -> None:
    """Stops a run that has diverged, before it can replace a good checkpoint."""
    if not math.isfinite(loss):
        raise diverged(f"the loss is {loss}", step)


def overflow_warnings(overflows: int, steps: int) -> list[str]:
    """Finding the loss's scale costs a few steps at first, and then one in 2,000."""
    if overflows <= _OVERFLOWS_AT_FIRST + steps // 100:
        return []
    return [
        f"In {overflows:,} of {steps:,} steps, the gradient overflowed float16 and was dropped. Try "
        "precision=float32 or mixed_bfloat16."
    ]


def collapse_warnings(accuracy: list[list[float]], batch_size: int) -> list[str]:
    """Reads the [step, training accuracy] curve. A margin loss keeps falling as embeddings collapse."""
    windows = [(value, (step - before) * batch_size) for (before, _), (step, value) in pairwise(accuracy)]
    peak = max((value for value, rows in windows if value * rows >= _LEAST_HITS), default=0)
    if (latest := accuracy[-1][1]) >= peak / _COLLAPSE_FACTOR:
        return []
    return [
        f"Training has collapsed: its accuracy fell from {peak:.1%} to {latest:.1%}. Try a lower "
        "learning_rate, or with a margin loss, a smaller m2."
    ]
