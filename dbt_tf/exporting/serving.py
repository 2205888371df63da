"""The function that is exported: preprocessing, the network, class names and, if asked for, the gate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from dbt_tf.data.spectrograms import Spectrogram
from dbt_tf.exporting.preprocessing import resized, spectrogram
from dbt_tf.training.recipe import ImageRecipe, SpeakerRecipe


@dataclass(frozen=True)
class Serving:
    """A face run has no `class_names`. `gate` is the detector and its threshold."""

    recipe: ImageRecipe | SpeakerRecipe
    backbone: keras.Model
    class_names: list[str]
    gate: tuple[keras.Model, float] | None

    @property
    def signature(self) -> tf.TensorSpec:
        if isinstance(self.recipe, ImageRecipe):
            return tf.TensorSpec((None, None, None, 3), tf.uint8, name="image")
        return tf.TensorSpec((None, None), tf.float32, name="waveform")

    @property
    def models(self) -> list[keras.Model]:
        return [self.backbone, self.gate[0]] if self.gate else [self.backbone]

    def __call__(self, raw: Any) -> dict[str, Any]:
        if isinstance(self.recipe, ImageRecipe):
            inputs = resized(raw, self.recipe.image_size, self.recipe.crop)
        else:
            inputs = spectrogram(raw, Spectrogram.of(self.recipe))
        return self.answer(inputs)

    def answer(self, inputs: Any) -> dict[str, Any]:
        outputs = self.backbone(inputs, training=False)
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
            detector, threshold = self.gate
            score = detector(inputs, training=False)[:, 0]
            answer |= {"in_domain_score": score, "accepted": score >= threshold}
        return answer
