"""The toy problem of Fig. 7: three bits in white Gaussian noise, embedded on the unit circle."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.inputs import Intake
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.pipeline.streams import Stream, parallel_map
from dbt_tf.evaluation.embeddings import centres, unit
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.gating.feeds import ArrayFeed
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin
from dbt_tf.paper.bits import LABELS, WORDS, draw
from dbt_tf.recipes.recipe import ToyRecipe
from dbt_tf.training.tasks.task import Architecture, Task


class BitsTask(Task[Arrays]):
    """Draws every row afresh, and reads no file. The noise is the Gaussian noise without any bits."""

    recipe: ToyRecipe
    unit = "rows"

    @staticmethod
    def read_noise(recipe: ToyRecipe, data: Examples, folders: Sequence[Path]) -> Noise[Arrays]:
        return Noise(Arrays(WORDS[:0]), Arrays(draw(recipe.deviation).noise))

    def network(self, classes: int) -> Architecture:
        hidden = keras.layers.Dense(self.recipe.hidden_size, "sigmoid", name="hidden")
        backbone = keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(2, name="feature")])
        classifier = CosineClassifier(classes)
        classifier.build(backbone.output_shape)
        return Architecture(backbone, classifier)

    def classification_loss(self) -> keras.Loss:
        return CombinedMargin(scale=self.recipe.scale, m2=0)

    def batches(self, pool: Arrays, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        steps, rows, own = stream.steps, stream.rows, stream.shard.of(stream.rows)

        def batch(step: tf.Tensor) -> tf.Tensor:
            if labels is None:
                return self._gaussian(rows, self._seed(2, step))[own]
            words = tf.random.stateless_uniform([rows], self._seed(0, step), 0, self.classes, tf.int32)
            inputs = tf.gather(WORDS, words) + self._gaussian(rows, self._seed(1, step))
            return inputs[own], words[own]

        return parallel_map(tf.data.Dataset.range(steps.start, steps.stop), batch)

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(backbone(rows)) for name, rows in draw(self.recipe.deviation)._asdict().items()
        }

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        """Give each row the class of the nearest centre. The centres come from other rows."""
        guesses = (outputs["validation"] @ centres([unit(outputs["enrolled"])], LABELS).T).argmax(axis=1)
        return {"validation/top1_accuracy": share(guesses == LABELS)}

    def counts(self) -> dict[str, int]:
        return {name: count for name, count in super().counts().items() if name != "noise_examples"}

    def scored_on(self) -> str:
        return ""

    @property
    def fingerprints(self) -> dict[str, str]:
        return {}

    def samples(self) -> dict[str, np.ndarray]:
        return {}

    def _seed(self, stream: int, step: tf.Tensor) -> tf.Tensor:
        return tf.stack([3 * self.recipe.seed + stream, step])

    def _gaussian(self, rows: int, seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_normal([rows, 3], seed, stddev=self.recipe.deviation)


class BitsFeed(ArrayFeed):
    """Only the experiment feeds this network."""

    @property
    def intake(self) -> Intake:
        return Intake(None)

    @property
    def signature(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, 3))
