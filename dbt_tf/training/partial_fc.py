"""Partial FC's class sampling (An et al. 2021): a step sees the classes of its rows, and some of the rest.

The sample is drawn with the batch, from the seed and the step, so that a run resumes exactly.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.heads import CosineClassifier, cosines
from dbt_tf.modeling.batch import Batch
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import FaceRecipe

_STREAM = 2  # after those of the labelled rows and the noise


def with_samples(batches: tf.data.Dataset, steps: range, classes: int, recipe: FaceRecipe) -> tf.data.Dataset:
    """Pairs each batch with a sample of the classes, and turns its labels into places in that sample."""
    count = min(max(round(recipe.class_sample * classes), recipe.batch_size), classes)
    background = [classes] * METHODS[recipe.method].background_class

    def draw(step: int, labels: np.ndarray) -> np.ndarray:
        present = np.unique(labels)
        others = np.random.default_rng([recipe.seed, _STREAM, step]).choice(classes, count, replace=False)
        sample = np.append(present, others[~np.isin(others, present)])[:count]
        return np.append(np.sort(sample), background).astype(np.int32)

    def pair(step: Any, batch: Any) -> Any:
        inputs, labels = batch
        sample = tf.numpy_function(draw, [step, labels], tf.int32, stateful=False)
        sample = tf.ensure_shape(sample, [count + len(background)])
        return (inputs, tf.searchsorted(sample, labels)), sample

    return batches.enumerate(steps.start).map(pair)


@dataclass(frozen=True)
class _SampledBatch(Batch):
    classes: Any


def sampling(model_type: type[DBTModel]) -> type[DBTModel]:
    """A method's model, with the sampling added."""
    return type("SampledModel", (_Sampling, model_type), {})


class _Sampling(DBTModel):
    """Trains on pairs of a batch and its sample."""

    classifier: CosineClassifier

    def _batch(self, data: Any) -> Batch:
        batch, classes = data
        return _SampledBatch(**vars(super()._batch(batch)), classes=classes)

    def _class_outputs(self, features: list[Any], batch: Any, training: bool) -> Any:
        # Straight from the variable: reading it whole first would copy it.
        vectors = tf.gather(self.classifier.kernel.value, batch.classes)
        return cosines(self._late_outputs(features, batch, training), vectors)
