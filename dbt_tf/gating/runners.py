"""Runs a function of one batch over a whole collection of images, sounds or arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import Sounds, is_one_batch
from dbt_tf.data.formats.images import Images
from dbt_tf.data.pipeline.front_ends import FrontEnd
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.data.pipeline.spectrograms import whole_sound, whole_sounds
from dbt_tf.data.pipeline.streams import batches_in_order
from dbt_tf.utils.progress import with_progress

MOST_ROWS = 128

Nest = Any  # a tensor or an array, or a dictionary of those
Function = Callable[[tf.Tensor], Nest]


class Runner:
    """Traces the function once. A call gives its results for all the rows, as NumPy arrays."""

    def __init__(self, function: Function, spec: Nest) -> None:
        self._function = tf.function(lambda x: function(x), [spec], autograph=False)

    def __call__(self, rows: Any) -> Nest:
        return joined(list(self.batches(rows)))

    def batches(self, rows: Any) -> Iterator[Nest]:
        """Yield the results, a batch at a time. `rows` are of the kind that the subclass reads."""
        with reader_errors():
            for batch in self._inputs(rows):
                yield tf.nest.map_structure(np.asarray, self._function(batch))

    def _inputs(self, rows: Any) -> Iterator[tf.Tensor]:
        raise NotImplementedError


class ArrayRunner(Runner):
    def _inputs(self, rows: Arrays) -> Iterator[tf.Tensor]:
        starts = range(0, len(rows), MOST_ROWS)
        for start in with_progress(starts, len(starts), f"scoring {len(rows):,} inputs"):
            yield rows.values[start : start + MOST_ROWS]


class ImageRunner(Runner):
    """It runs on the first replica, whose batch statistics are the ones that are saved."""

    def __init__(self, function: Function, size: int, rows: int = MOST_ROWS, crop: bool = False) -> None:
        super().__init__(function, tf.TensorSpec((None, size, size, 3)))
        self._size, self._rows, self._crop = size, min(rows, MOST_ROWS), crop

    def __call__(self, rows: Images, add_mirror: bool = False) -> Nest:
        return joined(list(self.batches(rows, add_mirror)))

    def batches(self, rows: Images, add_mirror: bool = False) -> Iterator[Nest]:
        """With `add_mirror`, yield the sum of the results for each image and for its mirror image."""
        if not add_mirror:
            yield from super().batches(rows)
            return
        with reader_errors():
            for batch in self._inputs(rows):
                yield np.asarray(self._function(batch) + self._function(batch[:, :, ::-1]))

    def _inputs(self, rows: Images) -> Iterator[tf.Tensor]:
        batches = batches_in_order(rows, rows=self._rows, size=self._size, crop=self._crop)
        return with_progress(batches, len(batches), f"scoring {len(rows):,} images")


class SoundRunner(Runner):
    """It takes each sound whole. Clips of one length, such as windows, go together.

    Its function gets a pair: the network's input, and the samples that this was made from.
    """

    def __init__(self, function: Function, front: FrontEnd) -> None:
        super().__init__(function, (tf.TensorSpec((None, *front.shape())), tf.TensorSpec((None, None))))
        self._front = front

    def _inputs(self, rows: Sounds) -> Iterator[Nest]:
        if is_one_batch(rows):
            pairs = [whole_sound(rows, index, self._front) for index in range(len(rows))]
            return iter([tuple(map(np.concatenate, zip(*pairs, strict=True)))])
        return with_progress(whole_sounds(rows, self._front), len(rows), f"scoring {len(rows):,} sounds")


def joined(batches: list[Nest]) -> Nest:
    """Return the arrays of several batches as one array, or as one dictionary of arrays."""
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
