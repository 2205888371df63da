"""Sends values to TensorBoard and to the report's curves, and sees in those if training has gone wrong."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import tensorflow as tf

from dbt_tf.runs.checkpoints import Progress, diverged
from dbt_tf.runs.measurements import COLLAPSED, OVERFLOWED
from dbt_tf.utils.errors import InputError

_COLLAPSE_FACTOR = 5
_MIN_HITS = 50  # fewer, and a peak may be luck
_OVERFLOWS_AT_FIRST = 15


class Log:
    """Records values in `progress.curves`, and in TensorBoard's files if there is a `folder`."""

    def __init__(self, folder: Path | None, progress: Progress) -> None:
        self.progress = progress
        self._folder = folder
        with self._write_errors():
            if folder is None:
                self._writer = tf.summary.create_noop_writer()
            else:
                self._writer = tf.summary.create_file_writer(str(folder))

    def add(self, values: dict[str, float]) -> None:
        """Record the named values at the current step."""
        with self._write_errors(), self._writer.as_default(step=self.progress.step):
            for name, value in values.items():
                self.progress.curves.setdefault(name, []).append([self.progress.step, value])
                tf.summary.scalar(name, value)
            self._writer.flush()

    @contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise InputError(f"{self._folder}: cannot be written. Is the disk full?") from error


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
        f"In {overflows:,} of {steps:,} steps, {OVERFLOWED} and was dropped. Try "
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
        f"{COLLAPSED}: its accuracy fell from {peak:.1%} to {latest:.1%}. Try a lower "
        "learning_rate, or with a margin loss, a smaller m2."
    ]
