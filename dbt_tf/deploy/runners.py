"""Runs a function of a batch over a collection of images or sounds, as a run does when it scores."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.data.pipeline.spectrograms import FrontEnd, front_end, whole_sounds
from dbt_tf.data.pipeline.streams import batches_in_order
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.utils.lone_rows import never_alone
from dbt_tf.utils.progress import with_progress

MOST_ROWS = 128

Function = Callable[[Any], Any]


class Runner:
    """For rows in an array. The function may give a tensor, or a dictionary of them."""

    def __init__(self, function: Function, shape: tuple[int | None, ...] | None = None) -> None:
        traced = shape and tf.function(lambda x: function(x), [tf.TensorSpec(shape)], autograph=False)
        self._function = traced or function

    def __call__(self, rows: Any, **options: Any) -> Any:
        return joined(list(self.batches(rows, **options)))

    def batches(self, rows: Any) -> Iterator[Any]:
        yield tf.nest.map_structure(np.asarray, self._function(rows))

    def _over(self, batches: tf.data.Dataset, what: str) -> Iterator[Any]:
        with reader_errors():
            yield from with_progress(batches, len(batches), f"  scoring {what}", seconds=30)


class ImageRunner(Runner):
    """It runs on the first replica, whose batch statistics are the ones that ship."""

    def __init__(self, function: Function, size: int, rows: int = MOST_ROWS, crop: bool = False) -> None:
        super().__init__(function, (None, size, size, 3))
        self.size, self._rows, self._crop = size, min(rows, MOST_ROWS), crop

    def batches(self, rows: Images, add_mirror: bool = False) -> Iterator[Any]:
        batches = batches_in_order(rows, rows=self._rows, size=self.size, crop=self._crop)
        for batch in self._over(batches, f"{len(rows):,} images"):
            outputs = (
                self._function(batch) + self._function(batch[:, :, ::-1])
                if add_mirror
                else self._function(batch)
            )
            yield tf.nest.map_structure(np.asarray, outputs)


class SoundRunner(Runner):
    """It takes each sound whole."""

    def __init__(self, function: Function, front: FrontEnd) -> None:
        super().__init__(function, (1, *front.shape()))
        self._front = front

    def batches(self, rows: Sounds) -> Iterator[Any]:
        for row in self._over(whole_sounds(rows, self._front), f"{len(rows):,} sounds"):
            yield tf.nest.map_structure(np.asarray, self._function(row))


def runner(recipe: Recipe, function: Function) -> Runner:
    if isinstance(recipe, ImageRecipe):
        return ImageRunner(never_alone(function), recipe.image_size, recipe.batch_size, recipe.crop)
    if isinstance(recipe, SpeakerRecipe):
        return SoundRunner(never_alone(function), front_end(recipe))
    return Runner(function)


def joined(batches: list[Any]) -> Any:
    """Arrays, or dictionaries of them, as one."""
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
