"""Linear heads on a frozen backbone: the whole of the preset `pretrained`, and the start of `finetune`."""

import functools
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from dbt_tf.inference.predictor import Arrays, Predictor
from dbt_tf.inference.runners import joined, runner
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.split import cut_at, functional_graph, split_model
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import kept_features
from dbt_tf.tasks.task import Task
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, with_progress

MOST_NOISE = 5000

_ROWS_IN_A_FILE = 256
_LOOSENESS = 1000  # scikit-learn's C, for standardised features of unit total variance
_TRAINED_HEAD_LOOSENESS = 10  # a looser head's sure mistakes would drown the classes' gradient
_MOST_ITERATIONS = 1000


def linear_head(backbone: keras.Model, split: int | str) -> keras.Model:
    """DBT's head as one dense layer on the mean token, or the mean of a feature map."""
    shape = split_model(backbone, split).pef.graph.outputs[0].shape[1:]
    pool = [layers.Reshape((-1, shape[-1]), name="places"), layers.GlobalAveragePooling1D(name="mean")]
    output = layers.Dense(1, dtype="float32", name="output")
    return keras.Sequential([keras.Input(shape), *pool, output], name="detection_head")


class Probe(Predictor):
    """Each file passes through the backbone once. What that gives is kept in the run's folder."""

    def __init__(self, task: Task, model: DBTModel, folder: RunFolder) -> None:
        super().__init__(task.recipe, task.classes, model.backbone)
        self._task, self._folder = task, folder
        graph = flatten(functional_graph(model.backbone))
        top = graph.last_dense()
        assert top is not None
        self._heads = {"features": top.operation}
        taps = {"features": top.inputs[0]}
        if model.detector is not None:
            self._heads["early"], taps["early"] = (
                model.detector.head.layers[-1],
                cut_at(graph, model.split)[0],
            )
        trunk = graph.until(taps)

        def means(inputs: Any) -> Arrays:
            seen = {name: keras.ops.cast(x, "float32") for name, x in trunk([inputs], training=False).items()}
            return {name: keras.ops.mean(x, axis=tuple(range(1, x.ndim - 1))) for name, x in seen.items()}

        self._means = runner(task.recipe, means)

    def fit(self) -> dict[str, float]:
        """Sets the weights of the classifier and of any detector. Returns the logs."""
        task, train = self._task, self._task.data.train
        real = joined(list(self._kept(train.rows, "training")))
        logs = {
            "accuracy": _fit(self._heads["features"], real["features"], train.labels, task.recipe.balance)
        }
        if task.noise is not None and "early" in self._heads:
            most = MOST_NOISE if task.recipe.frozen else len(train.labels)
            chosen = np.sort(
                np.random.default_rng(task.recipe.seed).permutation(len(task.noise.train))[:most]
            )
            if task.recipe.frozen and len(chosen) < len(task.noise.train):
                say(f"The head is fitted on {len(chosen):,} of the {len(task.noise.train):,} noise files.")
            noise = joined(list(self._kept(task.noise.train.select(chosen), "noise")))
            early = np.concatenate([noise["early"], real["early"]])
            is_real = np.arange(len(early)) >= len(chosen)
            looseness = _LOOSENESS if task.recipe.frozen else _TRAINED_HEAD_LOOSENESS
            logs["detection_accuracy"] = _fit(self._heads["early"], early, is_real, True, looseness)
        return logs

    def seen_in(self, rows: Any) -> Iterator[Arrays]:
        for seen in self._kept(rows, "further"):
            outputs = {name: np.asarray(head(seen[name])) for name, head in self._heads.items()}
            detection = {"detection": outputs["early"][:, 0]} if "early" in outputs else {}
            yield {"features": seen["features"], "outputs": outputs["features"], **detection}

    def _kept(self, rows: Any, kind: str) -> Iterator[Arrays]:
        network, weights = (
            repr(replace(self.recipe, gate_score="auto")),
            self._task.fingerprints.get("backbone", ""),
        )
        parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _ROWS_IN_A_FILE))
        for part in with_progress(
            map(rows.select, parts), len(parts), f"passing {len(rows):,} {kind} files through"
        ):
            fingerprint = digest(part.fingerprint(), weights, network)
            yield kept_features(self._folder, fingerprint, functools.partial(self._means, part))


def _fit(
    layer: keras.Layer, features: np.ndarray, labels: np.ndarray, balance: bool, looseness: float = _LOOSENESS
) -> float:
    """Logistic regression on standardised features, folded into `layer`. Returns its training accuracy."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation += 0.01 * deviation.mean() + 1e-6  # a dead feature must not be blown up
    features, detects = (features - mean) / deviation, layer.units == 1
    regression = LogisticRegression(
        C=looseness / features.shape[1],
        class_weight="balanced" if balance else None,
        max_iter=_MOST_ITERATIONS,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(features, labels)
    if regression.n_iter_.max() >= _MOST_ITERATIONS:
        say(f"warning: the linear head had not converged after {_MOST_ITERATIONS:,} iterations")
    kernel = (regression.coef_ / deviation).T
    weights = np.vstack([kernel, regression.intercept_ - mean @ kernel])
    if len(regression.classes_) == 2 and not detects:  # scikit-learn gives two classes one logit
        weights = weights * [-0.5, 0.5]
    weights = np.pad(weights, [(0, 0), (0, layer.units - weights.shape[1])])  # a background class starts at 0
    layer.set_weights([weights[:-1], weights[-1]])
    return float(regression.score(features, labels))
