"""Partial FC's class sampling (An et al. 2021): a step sees the classes of its rows, and some of the rest.

The sample is drawn with the batch, from the seed and the step, so that a run resumes exactly.
"""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.heads import CosineClassifier, cosines
from dbt_tf.modeling.batch import Batch
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.utils.keras_internals import NestedTensors

_STREAM = 2  # the number of this random stream, after those of the labelled rows and the noise


def with_samples(batches: tf.data.Dataset, steps: range, classes: int, recipe: FaceRecipe) -> tf.data.Dataset:
    """Pair each batch with a sorted sample of the classes, and turn its labels into indices of it."""
    count = min(max(round(recipe.class_sample * classes), recipe.batch_size), classes)
    # A background class comes after the real ones, and is in every sample.
    background = [classes] if METHODS[recipe.method].background_class else []

    def draw(step: int, labels: NDArray[np.integer]) -> NDArray[np.int32]:
        present = np.unique(labels)
        others = np.random.default_rng([recipe.seed, _STREAM, step]).choice(classes, count, replace=False)
        sample = np.append(present, others[~np.isin(others, present)])[:count]
        return np.append(np.sort(sample), background).astype(np.int32)

    def pair(step: tf.Tensor, batch: tuple[NestedTensors, tf.Tensor]) -> NestedTensors:
        inputs, labels = batch
        sample = tf.numpy_function(draw, [step, labels], tf.int32, stateful=False)
        sample = tf.ensure_shape(sample, [count + len(background)])
        return (inputs, tf.searchsorted(sample, labels)), sample

    return batches.enumerate(steps.start).map(pair)


@dataclass(frozen=True)
class _SampledBatch(Batch):
    classes: tf.Tensor


def sampling(model_type: type[DBTModel]) -> type[DBTModel]:
    """Return a subclass of `model_type` that trains on the pairs of `with_samples`."""
    return type("SampledModel", (_Sampling, model_type), {})


class _Sampling(DBTModel):
    """A model that computes its class loss over each batch's sample of the classes only."""

    classifier: CosineClassifier

    def _batch(self, data: NestedTensors) -> Batch:
        batch, classes = data
        return _SampledBatch(**vars(super()._batch(batch)), classes=classes)

    def _class_outputs(self, features: list[tf.Tensor], batch: Batch, training: bool) -> tf.Tensor:
        assert isinstance(batch, _SampledBatch)
        # Straight from the variable: reading it whole first would copy it.
        vectors = tf.gather(self.classifier.kernel.value, batch.classes)
        return cosines(self._late_outputs(features, batch, training), vectors)
