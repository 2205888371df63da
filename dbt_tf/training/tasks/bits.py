"""The toy problem of Fig. 7: three bits in white Gaussian noise, embedded on the unit circle."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Labelled, LabelledData
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.pipeline.parallel import parallel_map
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.evaluation.features import centres, unit
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin
from dbt_tf.recipes.recipe import ToyRecipe
from dbt_tf.training.tasks.task import Network, Task

WORDS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)

_EACH = 250
_LABELS = np.arange(len(WORDS)).repeat(_EACH)


class BitsTask(Task):
    """It reads nothing: every row is drawn afresh. Its noise is the Gaussian noise without any bits."""

    recipe: ToyRecipe
    unit = "rows"

    @staticmethod
    def read_data(settings: ToyRecipe, path: Path) -> LabelledData:
        validation = Labelled(_draw(settings)["rows"], _LABELS)
        return LabelledData({"train": Labelled(WORDS, np.arange(len(WORDS))), "validation": validation})

    @staticmethod
    def read_noise(settings: Any, data: Any, folders: Sequence[Path]) -> Noise:
        return Noise((), ())

    def network(self, classes: int) -> Network:
        hidden = keras.layers.Dense(self.recipe.hidden_size, "sigmoid", name="hidden")
        backbone = keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(2, name="feature")])
        classifier = CosineClassifier(classes)
        classifier.build(backbone.output_shape)
        return Network(backbone, classifier)

    def classification_loss(self) -> keras.Loss:
        return CombinedMargin(scale=self.recipe.scale, m2=0)

    def batches(self, pool: Any, labels: Any, stream: Stream) -> tf.data.Dataset:
        steps, rows, own = stream.steps, stream.rows, stream.shard.of(stream.rows)

        def batch(step: Any) -> Any:
            if labels is None:
                return self._gaussian(rows, self._seed(2, step))[own]
            words = tf.random.stateless_uniform([rows], self._seed(0, step), 0, self.classes, tf.int32)
            inputs = tf.gather(WORDS, words) + self._gaussian(rows, self._seed(1, step))
            return inputs[own], words[own]

        return parallel_map(tf.data.Dataset.range(steps.start, steps.stop), batch)

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        return {name: np.asarray(backbone(rows)) for name, rows in _draw(self.recipe).items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        """A row goes to the nearest class centre, and the centres come from other rows."""
        guesses = (outputs["rows"] @ centres([unit(outputs["enrolled"])], _LABELS).T).argmax(axis=1)
        return {"validation/top1_accuracy": share(guesses == _LABELS)}

    def probes(self) -> dict[str, np.ndarray]:
        drawn = _draw(self.recipe)
        return {"real": drawn["rows"], "noise": drawn["noise"]}

    def counts(self) -> dict[str, int]:
        return {name: count for name, count in super().counts().items() if name != "noise_examples"}

    def scored_on(self) -> str:
        return ""

    @property
    def fingerprints(self) -> dict[str, str]:
        return {}

    def samples(self) -> dict[str, np.ndarray]:
        return {}

    def _seed(self, stream: int, step: Any) -> Any:
        return tf.stack([3 * self.recipe.seed + stream, step])

    def _gaussian(self, rows: int, seed: Any) -> Any:
        return tf.random.stateless_normal([rows, 3], seed, stddev=self.recipe.deviation)


def _draw(settings: ToyRecipe) -> dict[str, np.ndarray]:
    """The same rows each time: two sets of each word, and noise."""
    draws = np.random.default_rng(0).normal(0, settings.deviation, (3, len(_LABELS), 3))
    enrolled, rows = (WORDS[_LABELS] + draws[:2]).astype(np.float32)
    return {"enrolled": enrolled, "rows": rows, "noise": draws[2, :_EACH].astype(np.float32)}
