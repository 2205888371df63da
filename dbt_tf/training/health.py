"""Signs that training has gone wrong."""

import math
from itertools import pairwise

from dbt_tf.runs.checkpoints import diverged

_COLLAPSE_FACTOR = 5
_MIN_HITS = 50  # fewer, and a peak may be luck
_OVERFLOWS_AT_FIRST = 15


def require_finite(loss: float, step: int) -> None:
    """Stop a run that has diverged, before it can replace a good checkpoint."""
    if not math.isfinite(loss):
        raise diverged(f"the loss is {loss}", step)


def overflow_warnings(overflows: int, steps: int) -> list[str]:
    """Return a warning if float16 overflowed too often.

    Some overflows are normal: finding the loss's scale costs a few steps at first, and then one in 2,000.
    """
    if overflows <= _OVERFLOWS_AT_FIRST + steps // 100:
        return []
    return [
        f"In {overflows:,} of {steps:,} steps, the gradient overflowed float16 and was dropped. Try "
        "precision=float32 or mixed_bfloat16."
    ]


def collapse_warnings(accuracy: list[list[float]], batch_size: int) -> list[str]:
    """Return a warning if the training accuracy, given as [step, value] points, fell far below its peak.

    The loss cannot show this, as a margin loss keeps falling while the embeddings collapse.
    """
    peak = 0.0
    for (previous_step, _), (step, value) in pairwise(accuracy):
        rows = (step - previous_step) * batch_size
        if value * rows >= _MIN_HITS:
            peak = max(peak, value)
    _, latest = accuracy[-1]
    if latest >= peak / _COLLAPSE_FACTOR:
        return []
    return [
        f"Training has collapsed: its accuracy fell from {peak:.1%} to {latest:.1%}. Try a lower "
        "learning_rate, or with a margin loss, a smaller m2."
    ]
