"""The function that is exported: preprocessing, the network, class names and, if asked for, the gate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.pipeline.spectrograms import front_end
from dbt_tf.deploy.exporting.preprocessing import resized, whole_sound
from dbt_tf.deploy.network import Predictor
from dbt_tf.recipes.recipe import ImageRecipe
from dbt_tf.runs.measurements import place_of

STOPPED_SCORE = np.finfo(np.float32).min


@dataclass(frozen=True)
class Serving:
    """A face run has no `class_names`. `gate` is a score's name and its threshold.

    With `int8`, a quantiser is to take the learnt weights. The fixed ones, of spectra and distances, span too
    wide a range for it. They are made to depend on the input, as no quantiser touches such weights.
    """

    predictor: Predictor
    class_names: list[str]
    gate: tuple[str, float] | None
    int8: bool = False

    @property
    def signature(self) -> tf.TensorSpec:
        if isinstance(self.predictor.recipe, ImageRecipe):
            return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    @property
    def layers(self) -> list[keras.Layer]:
        return [layer for part in self.predictor.parts.values() for layer in part.members]

    def __call__(self, raw: Any) -> dict[str, Any]:
        with self._kept_exact(raw) as zero:
            return self.answer(self.predictor.activations(self._prepared(raw, zero)), zero)

    def early(self, raw: Any) -> list[Any]:
        """With `rest`, the same for an early exit in two steps. It starts with whether any row passes."""
        with self._kept_exact(raw) as zero:
            state = self.predictor.early(self._prepared(raw, zero))
        return [self.predictor.any_pass(state[0]), *state]

    def rest(self, some_pass: bool, *state: Any) -> dict[str, Any]:
        with self._kept_exact(state[0]) as zero:
            return self.answer(self.predictor.rest(state, some_pass), zero, some_pass)

    def answer(self, seen: dict[str, Any], zero: Any = None, some_pass: bool = True) -> dict[str, Any]:
        outputs, passed = seen["outputs"], seen.get("passed")

        def unless_stopped(values: Any, otherwise: Any) -> Any:
            mask = passed if passed is None or values.ndim == 1 else passed[:, None]
            return values if mask is None else tf.where(mask, values, otherwise)

        if self.class_names:
            names = tf.constant([name.encode(errors="replace") for name in (*self.class_names, "")])
            best = tf.argmax(outputs, axis=1, output_type=tf.int32)
            answer = {
                "probabilities": unless_stopped(tf.nn.softmax(outputs), 0.0),
                "label": tf.gather(names, unless_stopped(best, len(self.class_names))),
                "class_names": tf.gather(names, tf.range(tf.shape(outputs)[1])),
            }
        else:
            answer = {"embedding": tf.math.l2_normalize(outputs, axis=1)}
        if self.gate:
            # Where no row passes, every score is replaced, so the head's stands in for its shape.
            score = self._score(self.gate[0], seen, zero) if some_pass else seen["detection"]
            score = unless_stopped(score, STOPPED_SCORE)
            answer |= {"in_domain_score": score, "accepted": score >= self.gate[1]}
        if passed is not None:
            places = tf.constant([place_of(self.predictor.split or ""), ""])
            answer |= {
                "stopped_at": tf.gather(places, tf.cast(passed, tf.int32)),
                "head_score": seen["detection"],
            }
        return answer

    def _score(self, name: str, seen: dict[str, Any], zero: Any) -> Any:
        fitted = None if zero is None else tf.nest.map_structure(lambda x: x + zero, self.predictor.fitted)
        return self.predictor.scores(seen, [name], fitted)[name]

    def _prepared(self, raw: Any, zero: Any) -> Any:
        if isinstance(recipe := self.predictor.recipe, ImageRecipe):
            return resized(raw, recipe.image_size, recipe.crop)
        return whole_sound(raw, front_end(recipe), zero)

    @contextmanager
    def _kept_exact(self, batch: Any) -> Iterator[Any]:
        """For `int8`, gives a zero that is not known in advance, and adds it to the fixed layers' weights."""
        if not self.int8:
            yield None
            return
        zero = tf.cast(tf.minimum(tf.shape(batch)[0], 0), tf.float32)
        fixed = [x.kernel for x in self.layers if not x.trainable and hasattr(x, "kernel")]
        with keras.StatelessScope([(x, x + zero) for x in fixed]):
            yield zero
