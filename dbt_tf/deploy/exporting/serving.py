"""The function that is exported: preprocessing, the network's own graph, and the texts in its answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import tensorflow as tf

from dbt_tf.deploy.card import Card
from dbt_tf.gating.levels import LEVELS
from dbt_tf.gating.network import Network, Tensors
from dbt_tf.utils.text import encodable


@dataclass(frozen=True)
class Serving:
    """A network from raw inputs to named outputs.

    Args:
        int8: A quantiser is to take the learnt weights. The fixed ones, of spectra and distances, span too
            wide a range for it. They are made to depend on the input, as no quantiser touches such weights.
        card: What an ONNX file carries, so that `predict` can run it.
    """

    network: Network
    int8: bool = False
    card: Card | None = None

    @property
    def signature(self) -> tf.TensorSpec:
        return self.network.feed.signature

    @property
    def layers(self) -> list[keras.Layer]:
        return [layer for part in self.network.parts.values() for layer in part.members]

    def __call__(self, raw: tf.Tensor) -> Tensors:
        with self._kept_exact(raw) as zero:
            inputs, levels = self.network.feed.prepared(raw, zero)
            return self._outputs(self.network.activations(inputs) | {LEVELS: levels}, zero)

    # The same in three parts, for a format whose branches must be converted apart.

    def early(self, raw: tf.Tensor) -> list[tf.Tensor]:
        """Return whether any row passes the head, followed by what the two branches need."""
        with self._kept_exact(raw) as zero:
            inputs, levels = self.network.feed.prepared(raw, zero)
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
        answer = self.network.with_texts(answer, encodable)
        if names := self.network.class_names:
            numbers = tf.range(tf.shape(answer["probabilities"])[1])
            answer["class_names"] = tf.gather([*map(encodable, names)], numbers)
        return answer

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
