"""Runs a model over a collection of images."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.images import Images
from dbt_tf.data.streams import batches_in_order, reader_errors
from dbt_tf.progress import Pace, say

MOST_ROWS = 128


class Inference:
    """A traced model. It runs on the first replica, whose batch statistics are the ones that ship."""

    def __init__(
        self, model: Callable[[Any], Any], size: int, rows: int = MOST_ROWS, crop: bool = False
    ) -> None:
        self._function = tf.function(model, autograph=False, reduce_retracing=True)
        self.size, self._rows, self._crop = size, min(rows, MOST_ROWS), crop

    def __call__(self, images: Images, add_mirror: bool = False) -> np.ndarray:
        return np.concatenate(list(self.batches(images, add_mirror)))

    def batches(self, images: Images, add_mirror: bool = False) -> Iterator[np.ndarray]:
        done, pace = 0, Pace(0)
        with reader_errors():
            for batch in batches_in_order(images, rows=self._rows, size=self.size, crop=self._crop):
                outputs = self._function(batch)
                yield (outputs + self._function(batch[:, :, ::-1]) if add_mirror else outputs).numpy()
                if (done := done + len(batch)) < len(images) and pace.line_due(seconds=30):
                    left = pace.time_left(done, len(images))
                    say(f"  scoring {done:,}/{len(images):,} images  {left} left")
