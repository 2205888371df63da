"""The function that is exported: preprocessing, the network's own graph, and the texts in its answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import tensorflow as tf

from dbt_tf.data.formats.audio import RATE
from dbt_tf.data.pipeline.spectrograms import front_end
from dbt_tf.deploy.card import Card
from dbt_tf.deploy.exporting.preprocessing import resized, whole_sound
from dbt_tf.deploy.levels import LEVELS, levels_of, levels_of_sounds
from dbt_tf.deploy.network import Network, Tensors
from dbt_tf.recipes.own import KerasRecipe
from dbt_tf.recipes.recipe import ImageRecipe, SpeakerRecipe
from dbt_tf.runs.measurements import place_of
from dbt_tf.utils.text import encodable


@dataclass(frozen=True)
class Serving:
    """A network from raw inputs to named outputs.

    Args:
        class_names: Empty if the network gives embeddings.
        int8: A quantiser is to take the learnt weights. The fixed ones, of spectra and distances, span too
            wide a range for it. They are made to depend on the input, as no quantiser touches such weights.
        card: What an ONNX file carries, so that `predict` can run it.
    """

    network: Network
    class_names: list[str]
    int8: bool = False
    card: Card | None = None

    @property
    def signature(self) -> tf.TensorSpec:
        recipe = self.network.recipe
        if isinstance(recipe, KerasRecipe):
            return tf.TensorSpec(recipe.shape, recipe.input_dtype, name="inputs")
        if isinstance(recipe, ImageRecipe):
            return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    @property
    def layers(self) -> list[keras.Layer]:
        return [layer for part in self.network.parts.values() for layer in part.members]

    def __call__(self, raw: tf.Tensor) -> Tensors:
        with self._kept_exact(raw) as zero:
            inputs, levels = self._prepared(raw, zero)
            return self._outputs(self.network.activations(inputs) | {LEVELS: levels}, zero)

    # The same in three parts, for a format whose branches must be converted apart.

    def early(self, raw: tf.Tensor) -> list[tf.Tensor]:
        """Return whether any row passes the head, followed by what the two branches need."""
        with self._kept_exact(raw) as zero:
            inputs, levels = self._prepared(raw, zero)
            state = self.network.early(inputs)
        return [self.network.any_pass(state[0]), levels, *state]

    def some_pass(self, levels: tf.Tensor, *state: tf.Tensor) -> Tensors:
        with self._kept_exact(state[0]) as zero:
            return self._outputs(self.network.rest(state) | {LEVELS: levels}, zero)

    def none_pass(self, levels: tf.Tensor, *state: tf.Tensor) -> Tensors:
        # Every score is replaced, so the head's can stand in for the gate's, whose arrays are large.
        seen = self.network.all_stopped(state) | {LEVELS: levels}
        return self._with_texts(self.network.answer(seen, score=state[0]))

    def _outputs(self, seen: Tensors, zero: tf.Tensor | None) -> Tensors:
        gate, score = self.network.gate, None
        if gate and zero is not None:
            score = self.network.scores(seen, [gate], zero)[gate]
        return self._with_texts(self.network.answer(seen, score))

    def _with_texts(self, answer: Tensors) -> Tensors:
        passed = answer.pop("passed", None)
        if self.class_names:
            names = tf.constant([encodable(name) for name in (*self.class_names, "")])
            best = tf.argmax(answer["probabilities"], axis=1, output_type=tf.int32)
            if passed is not None:
                best = tf.where(passed, best, len(self.class_names))
            answer["label"] = tf.gather(names, best)
            answer["class_names"] = tf.gather(names, tf.range(tf.shape(answer["probabilities"])[1]))
        if namer := self.network.namer:
            answer["person"] = tf.gather([encodable(name) for name in namer.names], answer["person"])
        if passed is not None:
            places = tf.constant([place_of(self.network.split or ""), ""])
            answer["stopped_at"] = tf.gather(places, tf.cast(passed, tf.int32))
        return answer

    def _prepared(self, raw: tf.Tensor, zero: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the network's input, and its levels."""
        recipe = self.network.recipe
        if isinstance(recipe, SpeakerRecipe):
            heard = raw[:, : recipe.longest_seconds * RATE]
            return whole_sound(raw, front_end(recipe), zero), levels_of_sounds(heard)
        inputs = resized(raw, recipe.image_size, recipe.crop) if isinstance(recipe, ImageRecipe) else raw
        return inputs, levels_of(inputs)

    @contextmanager
    def _kept_exact(self, batch: tf.Tensor) -> Iterator[tf.Tensor | None]:
        """For `int8`, yield a zero that is not known in advance, and add it to the fixed layers' weights."""
        if not self.int8:
            yield None
            return
        zero = tf.cast(tf.minimum(tf.shape(batch)[0], 0), tf.float32)
        fixed = [x.kernel for x in self.layers if not x.trainable and hasattr(x, "kernel")]
        with keras.StatelessScope([(x, x + zero) for x in fixed]):
            yield zero
