"""The toy problem of Fig. 7: three bits in white Gaussian noise, embedded on the unit circle."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.parallel import parallel_map
from dbt_tf.data.shards import WHOLE, Shard
from dbt_tf.evaluation.features import centres, unit
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin
from dbt_tf.reporting.statistics import Score, share
from dbt_tf.tasks.task import Network, Task
from dbt_tf.training.recipe import ToyRecipe

WORDS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)

_EACH = 250


class BitsTask(Task):
    """It reads nothing: every row is drawn afresh. Its noise is the Gaussian noise without any bits."""

    recipe: ToyRecipe
    classes = len(WORDS)
    unit = "rows"

    def __init__(self, recipe: ToyRecipe, *_: Path) -> None:
        self.recipe = recipe
        self.labels = np.arange(self.classes).repeat(_EACH)
        draws = np.random.default_rng(0).normal(0, recipe.deviation, (3, len(self.labels), 3))
        self._enrolled, self.rows = (WORDS[self.labels] + draws[:2]).astype(np.float32)
        self.noise = draws[2, :_EACH].astype(np.float32)

    def network(self, classes: int) -> Network:
        hidden = keras.layers.Dense(self.recipe.hidden_size, "sigmoid", name="hidden")
        backbone = keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(2, name="feature")])
        classifier = CosineClassifier(classes)
        classifier.build(backbone.output_shape)
        return Network(backbone, classifier)

    def classification_loss(self) -> keras.Loss:
        return CombinedMargin(scale=self.recipe.scale, m2=0)

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        def batch(step: Any) -> tuple[Any, Any]:
            rows = self.recipe.batch_size
            labels = tf.random.stateless_uniform([rows], self._seed(0, step), 0, self.classes, tf.int32)
            inputs = tf.gather(WORDS, labels) + self._gaussian(rows, self._seed(1, step))
            return inputs[shard.of(rows)], labels[shard.of(rows)]

        return parallel_map(tf.data.Dataset.range(steps.start, steps.stop), batch)

    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        return tf.data.Dataset.range(steps.start, steps.stop).map(
            lambda step: self._gaussian(rows, self._seed(2, step))[shard.of(rows)]
        )

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        return {"enrolled": np.asarray(backbone(self._enrolled)), "rows": np.asarray(backbone(self.rows))}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        """A row goes to the nearest class centre, and the centres come from other rows."""
        guesses = (outputs["rows"] @ centres([unit(outputs["enrolled"])], self.labels).T).argmax(axis=1)
        return {"validation/top1_accuracy": share(guesses == self.labels)}

    def probes(self) -> dict[str, np.ndarray]:
        return {"real": self.rows, "noise": self.noise}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {}

    def counts(self) -> dict[str, int]:
        return {"examples": self.classes, "classes": self.classes, "validation_examples": len(self.rows)}

    def samples(self) -> dict[str, np.ndarray]:
        return {}

    def _seed(self, stream: int, step: Any) -> Any:
        return tf.stack([3 * self.recipe.seed + stream, step])

    def _gaussian(self, rows: int, seed: Any) -> Any:
        return tf.random.stateless_normal([rows, 3], seed, stddev=self.recipe.deviation)
