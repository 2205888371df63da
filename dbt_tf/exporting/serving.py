"""The function that is exported: preprocessing, the network, class names and, if asked for, the gate."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from dbt_tf.data.pipeline.spectrograms import Spectrogram
from dbt_tf.exporting.preprocessing import resized, spectrogram
from dbt_tf.inference.predictor import Predictor
from dbt_tf.recipes.recipe import ImageRecipe


@dataclass(frozen=True)
class Serving:
    """A face run has no `class_names`. Without a `threshold`, the gate stays behind."""

    predictor: Predictor
    class_names: list[str]
    threshold: float | None

    @property
    def signature(self) -> tf.TensorSpec:
        if isinstance(self.predictor.recipe, ImageRecipe):
            return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    @property
    def models(self) -> list[keras.Model]:
        detector = None if self.threshold is None else self.predictor.detector
        return [model for model in (self.predictor.backbone, detector) if model is not None]

    def __call__(self, raw: Any) -> dict[str, Any]:
        if isinstance(recipe := self.predictor.recipe, ImageRecipe):
            return self.answer(resized(raw, recipe.image_size, recipe.crop))
        return self.answer(spectrogram(raw, Spectrogram.of(recipe)))

    def answer(self, inputs: Any) -> dict[str, Any]:
        answers = replace(self.predictor, feed=lambda model: partial(model, training=False))(inputs)
        if self.class_names:
            names = tf.constant([name.encode(errors="replace") for name in self.class_names])
            answer = {
                "probabilities": tf.nn.softmax(answers.outputs),
                "label": tf.gather(names, tf.argmax(answers.outputs, axis=1, output_type=tf.int32)),
                "class_names": tf.gather(names, tf.range(tf.shape(answers.outputs)[1])),
            }
        else:
            answer = {"embedding": tf.math.l2_normalize(answers.outputs, axis=1)}
        if self.threshold is not None:
            score = answers.gate_score()
            answer |= {"in_domain_score": score, "accepted": score >= self.threshold}
        return answer
