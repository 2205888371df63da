"""Linear heads on a backbone's features: a classifier, and DBT's head. No gradient reaches the backbone."""

import math

import keras
import numpy as np

from dbt_tf.gating.linear_heads import LinearHead, classifier_weights, heads_by_cost, regression
from dbt_tf.gating.network import Activations
from dbt_tf.gating.runners import joined
from dbt_tf.gating.scores import fit_scores, rows_to_fit, score_by
from dbt_tf.gating.shortcuts import REAL_KINDS
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.measurements import Named
from dbt_tf.training.features import Features, at, spaced
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, with_progress

MOST_HEAD_ROWS = 5000  # of each kind

_HEAD_FOLDS = 5
_MOST_ALTERED = 500
_ROWS_AT_ONCE = 1024
_TRAINED_HEAD_C = 10  # with less regularisation, its sure mistakes would drown the classes' gradient


def fit_classifier(features: Features) -> float:
    """Set the weights of the backbone's last layer, and return its training accuracy."""
    train = features.task.data.train
    seen = features.of(train.rows, "training", ["features"])
    weights, accuracy = classifier_weights(seen["features"], train.labels, features.task.recipe.balance)
    _assign(features.classifier, weights)
    return accuracy


def start_detector(features: Features, layer: keras.Layer) -> float:
    """Set the weights of a head that is to train with the backbone, and return its training accuracy."""
    task, early = features.task, at(features.task.recipe.split)
    assert task.noise is not None
    noise = task.noise.train.select(_some(len(task.noise.train), len(task.data.train.labels), task))
    pools = {"noise": noise, "training": task.data.train.rows}
    means = [features.of(rows, kind, [early])[early] for kind, rows in pools.items()]
    is_real = np.repeat([False, True], list(map(len, means)))
    weights, accuracy = regression(np.concatenate(means), is_real, True, _TRAINED_HEAD_C)
    _assign(layer, weights)
    return accuracy


def fit_heads(features: Features, without_shortcuts: bool = False) -> list[LinearHead]:
    """Fit DBT's head at each split. The first has the lowest expected cost for each input.

    Args:
        without_shortcuts: Also fits on real inputs made like the noise, and on noise made like those.
    """
    task = features.task
    assert task.noise is not None
    real = task.data.train.rows
    noise = task.noise.train.select(_some(len(task.noise.train), MOST_HEAD_ROWS, task))
    if max(len(task.noise.train), len(real)) > MOST_HEAD_ROWS:
        say(f"The head is fitted on at most {MOST_HEAD_ROWS:,} training files, and as much noise.")
    if (count := min(_HEAD_FOLDS, len(real), len(noise))) < 2:
        raise InputError("--noise: has one file to train on. A head needs two, and is better for hundreds")

    # The noise is cut into stretches, so that a fold meets folders and recordings that its head did not.
    real_folds = (np.arange(len(real)) if task.folds is None else task.folds) % count
    pools = {"real": real, "noise": noise}
    folds = {
        "real": real_folds[spaced(len(real), MOST_HEAD_ROWS)],
        "noise": np.arange(len(noise)) * count // len(noise),
    }
    if without_shortcuts:
        chosen = _some(len(real), _MOST_ALTERED, task)
        for kind, rows in task.shortcut_tests(real.select(chosen)).items():
            if kind in REAL_KINDS:
                pools[kind], folds[kind] = rows, real_folds[chosen]
            else:  # `detections` takes the other half
                pools[kind] = rows.select(np.arange(0, len(rows), 2))
                folds[kind] = np.full(len(pools[kind]), -1)

    # These have no folds, and so only judge the head.
    if task.data.validation:
        pools["validation"] = task.data.validation.rows
    if len(task.noise.held_out):
        pools["held_out"] = task.noise.held_out

    names = list(map(at, features.splits))
    seen = {kind: features.of(rows, kind, names, MOST_HEAD_ROWS) for kind, rows in pools.items()}
    means = {split: {kind: seen[kind][at(split)] for kind in seen} for split in features.splits}
    return heads_by_cost(features.backbone, task.two_rows(), means, folds)


def detections(features: Features, head: LinearHead, kind: str) -> np.ndarray:
    """Return the head's scores on a kind of the task's `probes`, but on no row that it learnt."""
    rows, folds, unseen = features.task.probes[kind], features.task.folds, head.record.unseen
    if folds is not None and kind != "real" and kind in REAL_KINDS and kind in head.learnt:
        return unseen[kind]
    if kind in head.learnt and kind not in (*REAL_KINDS, "noise"):
        rows = rows.select(np.arange(1, len(rows), 2))
    early = at(head.record.split)
    scores = head.scores(features.of(rows, kind, [early])[early])
    if folds is not None and kind == "real":  # these are the training rows
        scores[spaced(len(scores), MOST_HEAD_ROWS)] = unseen[kind]
        return scores[folds >= 0]
    return scores


class FoldClassifiers:
    """For each fold, a classifier that was fitted on the other rows.

    On a frozen backbone that costs only a few regressions, so no file has to be set aside.

    Args:
        folds: Each row's fold, or -1 for a row that always trains.
    """

    def __init__(self, features: np.ndarray, labels: np.ndarray, balance: bool, folds: np.ndarray) -> None:
        self.features, self.labels, self.folds = features, labels, folds
        numbers = np.unique(folds[folds >= 0])
        self._weights = {
            fold: classifier_weights(features[folds != fold], labels[folds != fold], balance)[0]
            for fold in with_progress(numbers, len(numbers), "scoring each fold")
        }

    def hits(self, rows: np.ndarray | None = None, features: np.ndarray | None = None) -> np.ndarray:
        """Return which rows are right out of fold: of all that have one, or of some with new features."""
        rows = np.flatnonzero(self.folds >= 0) if rows is None else rows
        features, given = self.features[rows] if features is None else features, np.zeros(len(rows), int)
        for fold in self._weights:
            own = self.folds[rows] == fold
            given[own] = self._logits(features[own], fold).argmax(axis=1)
        return given == self.labels[rows]

    def scores(self, recipe: Recipe, gate_features: np.ndarray) -> Named:
        """Return the `logits` and the gate scores of the rows that are in a fold, in their order.

        Args:
            gate_features: Those of all the rows, in the form that the gate meets.
        """
        names = [name for name in recipe.gate_names if name != DETECTOR]
        parts, rows = [], []
        for fold in self._weights:
            seen = Activations({"features": gate_features, "logits": self._logits(gate_features, fold)})
            held_out, train = np.flatnonzero(self.folds == fold), np.flatnonzero(self.folds != fold)
            sample = train[rows_to_fit(self.labels[train], self.features.shape[1], recipe.seed)]
            fitted = fit_scores(names, seen.select(sample).arrays, self.labels[sample])
            for some in np.array_split(held_out, math.ceil(len(held_out) / _ROWS_AT_ONCE)):
                batch = seen.select(some).arrays
                scores = {name: score_by(name, batch, fitted.get(name, {})) for name in names}
                parts.append({"logits": self._logits(self.features[some], fold), **scores})
                rows.append(some)
        order = np.argsort(np.concatenate(rows))
        return {name: values[order] for name, values in joined(parts).items()}

    def _logits(self, features: np.ndarray, fold: int) -> np.ndarray:
        return (features @ self._weights[fold][:-1] + self._weights[fold][-1]).astype(np.float32)


def in_folds(features: Features, folds: np.ndarray, name: str = "features") -> FoldClassifiers:
    """Return the classifiers on the training rows' features of this name."""
    train, balance = features.task.data.train, features.task.recipe.balance
    return FoldClassifiers(features.of(train.rows, "training", [name])[name], train.labels, balance, folds)


def _some(count: int, most: int, task: Task) -> np.ndarray:
    return np.sort(np.random.default_rng(task.recipe.seed).permutation(count)[:most])


def _assign(layer: keras.Layer, weights: np.ndarray) -> None:
    weights = np.pad(weights, [(0, 0), (0, layer.units - weights.shape[1])])  # a background class starts at 0
    layer.set_weights([weights[:-1], weights[-1]])
