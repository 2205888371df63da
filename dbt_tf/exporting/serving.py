"""The function that is exported: preprocessing, the network, class names and, if asked for, the gate."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from dbt_tf.data.pipeline.spectrograms import front_end
from dbt_tf.exporting.preprocessing import resized, whole_sound
from dbt_tf.inference.predictor import Predictor
from dbt_tf.recipes.recipe import ImageRecipe


@dataclass(frozen=True)
class Serving:
    """A face run has no `class_names`. `gate` is a score's name and its threshold."""

    predictor: Predictor
    class_names: list[str]
    gate: tuple[str, float] | None

    @property
    def signature(self) -> tf.TensorSpec:
        if isinstance(self.predictor.recipe, ImageRecipe):
            return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    @property
    def models(self) -> list[keras.Model]:
        return [model for model in (self.predictor.backbone, self.predictor.detector) if model is not None]

    def __call__(self, raw: Any) -> dict[str, Any]:
        if isinstance(recipe := self.predictor.recipe, ImageRecipe):
            return self.answer(resized(raw, recipe.image_size, recipe.crop))
        return self.answer(whole_sound(raw, front_end(recipe)))

    def answer(self, inputs: Any) -> dict[str, Any]:
        outputs = (seen := self.predictor.activations(inputs))["outputs"]
        if self.class_names:
            names = tf.constant([name.encode(errors="replace") for name in self.class_names])
            answer = {
                "probabilities": tf.nn.softmax(outputs),
                "label": tf.gather(names, tf.argmax(outputs, axis=1, output_type=tf.int32)),
                "class_names": tf.gather(names, tf.range(tf.shape(outputs)[1])),
            }
        else:
            answer = {"embedding": tf.math.l2_normalize(outputs, axis=1)}
        if self.gate:
            (score,) = self.predictor.scores(seen, self.gate[:1]).values()
            answer |= {"in_domain_score": score, "accepted": score >= self.gate[1]}
        return answer
