"""How images, sounds and arrays reach a network: from collections in memory, and within an export."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.formats.images import Images, resize
from dbt_tf.data.inputs import ARRAYS, Intake
from dbt_tf.data.names import IMAGE, SOUND
from dbt_tf.data.pipeline.front_ends import front_end
from dbt_tf.gating.levels import levels_of, levels_of_sounds
from dbt_tf.gating.preprocessing import resized, sound_in_graph
from dbt_tf.gating.runners import ArrayRunner, ImageRunner, Nest, Runner, SoundRunner
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.own import KerasRecipe
from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.runs.measurements import Named
from dbt_tf.utils.lone_rows import never_alone

# The inputs that a model keeps, so that its exports can be checked without its data.
_MOST_ROWS, _MOST_BYTES = 1000, 32 << 20

WithLevels = Callable[[tf.Tensor, tf.Tensor], Nest]  # a function of the prepared inputs and of their levels


class Feed(ABC):
    """The way of one medium to the network of a recipe."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @property
    @abstractmethod
    def intake(self) -> Intake:
        """How files and arrays are read."""

    @property
    @abstractmethod
    def signature(self) -> tf.TensorSpec:
        """What an export takes."""

    @abstractmethod
    def runner(self, function: WithLevels) -> Runner:
        """Return what runs the function over a collection, prepared as a run does when it scores."""

    @abstractmethod
    def sample(self, rows: Any, order: np.ndarray) -> Named:
        """Return as many of the rows in `order` as a model keeps. `raw_rows` reads them."""

    def sample_order(self, labels: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(labels))

    def prepared(self, raw: tf.Tensor, zero: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the network's input and its levels, from what an export takes. `Serving` explains `zero`."""
        return raw, levels_of(raw)

    def laid_out(self, places: tf.Tensor) -> tf.Tensor:
        """Return a value for each of a network's tokens as the places lie in the input."""
        return places

    def made_up(self) -> list[np.ndarray]:
        """Return raw inputs that need all of an export's preprocessing."""
        return []

    def require_ready(self, rows: Any) -> None:
        """Refuse real inputs that the gate would never meet as they are."""
        return


class ImageFeed(Feed):
    recipe: ImageRecipe

    @property
    def intake(self) -> Intake:
        return Intake(IMAGE, self.recipe.white, self.recipe.cached_size)

    @property
    def signature(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")

    def runner(self, function: WithLevels) -> ImageRunner:
        recipe = self.recipe
        return ImageRunner(_measuring(function), recipe.image_size, recipe.batch_size, recipe.crop)

    def sample(self, rows: Images, order: np.ndarray) -> Named:
        size = self.recipe.image_size
        return {"pixels": rows.load(_within_limits(order, np.full(len(order), 3 * size**2)), size)}

    def prepared(self, raw: tf.Tensor, zero: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        return super().prepared(resized(raw, self.recipe.image_size, self.recipe.crop), zero)

    def laid_out(self, places: tf.Tensor) -> tf.Tensor:
        side = math.isqrt(places.shape[1])  # the few tokens that are no patch come first
        return tf.reshape(places[:, -side * side :], [-1, side, side])

    def made_up(self) -> list[np.ndarray]:
        side = self.recipe.image_size * (24 if self.recipe.crop else 3)  # leaves no rounding in doubt
        return [resize(np.random.default_rng(0).integers(256, size=(5, 5, 3), dtype=np.uint8), side, side)]


class SoundFeed(Feed):
    recipe: SpeakerRecipe

    @property
    def intake(self) -> Intake:
        return Intake(SOUND, longest_seconds=self.recipe.longest_seconds)

    @property
    def signature(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    def runner(self, function: WithLevels) -> SoundRunner:
        def of_pair(pair: tuple[tf.Tensor, tf.Tensor]) -> Nest:
            prepared, samples = pair
            return function(prepared, levels_of_sounds(samples))

        return SoundRunner(never_alone(of_pair), front_end(self.recipe))

    def sample(self, rows: Sounds, order: np.ndarray) -> Named:
        most = self.recipe.longest_seconds * RATE
        order = _within_limits(order, 2 * np.minimum(rows.lengths[order], most))
        clips = [rows.read(index, count=most).round().clip(-FULL_SCALE, FULL_SCALE - 1) for index in order]
        return {"samples": np.concatenate(clips).astype(np.int16), "lengths": np.array(list(map(len, clips)))}

    def prepared(self, raw: tf.Tensor, zero: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        heard = raw[:, : self.recipe.longest_seconds * RATE]
        return sound_in_graph(raw, front_end(self.recipe), zero), levels_of_sounds(heard)

    def made_up(self) -> list[np.ndarray]:
        return [np.random.default_rng(0).normal(0, np.geomspace(1e-3, 0.1, 2 * RATE)).astype(np.float32)]


class ArrayFeed(Feed):
    """For a user's own Keras model, which takes arrays as they are."""

    recipe: KerasRecipe

    @property
    def intake(self) -> Intake:
        return Intake(ARRAYS, shape=self.recipe.shape, dtype=self.recipe.input_dtype)

    @property
    def signature(self) -> tf.TensorSpec:
        return tf.TensorSpec(self.recipe.shape, self.recipe.input_dtype, name="inputs")

    def runner(self, function: WithLevels) -> ArrayRunner:
        return ArrayRunner(_measuring(function), self.signature)

    def sample(self, rows: Arrays, order: np.ndarray) -> Named:
        return {"inputs": rows.values[_within_limits(order, np.full(len(order), rows.values[0].nbytes))]}


def feed_of(recipe: Recipe) -> Feed:
    return resolve_name(KINDS[recipe.kind].feed)(recipe)


def runner(recipe: Recipe, function: Callable[[tf.Tensor], Nest]) -> Runner:
    """Return the recipe's runner for a function of the prepared inputs alone."""
    return feed_of(recipe).runner(lambda inputs, _: function(inputs))


def raw_rows(sample: Named) -> Iterator[np.ndarray]:
    """Yield each of a sample's inputs, as an export takes it."""
    if "samples" in sample:
        return iter(np.split(sample["samples"] / np.float32(FULL_SCALE), np.cumsum(sample["lengths"])[:-1]))
    return iter(sample.get("pixels", sample.get("inputs", ())))


def _measuring(function: WithLevels) -> Callable[[tf.Tensor], Nest]:
    return never_alone(lambda inputs: function(inputs, levels_of(inputs)))


def _within_limits(order: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the first rows that fit in a sample, and at least one."""
    return order[: min(_MOST_ROWS, max(1, np.count_nonzero(np.cumsum(sizes) <= _MOST_BYTES)))]
