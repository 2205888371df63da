"""DBT's head as an early exit: what it costs, and after a probe, the block at which it pays best."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import layers

from dbt_tf.deploy.costs import costs_by_split, detector_costs
from dbt_tf.evaluation.early_exit import stopped, time_share
from dbt_tf.evaluation.shortcuts import REAL_KINDS
from dbt_tf.modeling.split import functional_graph, split_model
from dbt_tf.runs.measurements import Head, Place
from dbt_tf.training.regression import regression
from dbt_tf.training.tasks.task import Task

Split = int | str
Means = dict[str, np.ndarray]  # of each row at one split, by the kind of row


@dataclass(frozen=True)
class LinearHead:
    """A head of one dense layer. `weights` are its kernel, with the bias as the last row."""

    record: Head
    weights: np.ndarray

    def scores(self, means: np.ndarray) -> np.ndarray:
        return linear_scores(self.weights, means).astype(np.float32)

    def detector(self, backbone: keras.Model) -> keras.Model:
        """Return a model from the input to this head's logit, as `DBTModel.detector_model` does."""
        head, inputs = linear_head(backbone, self.record.split), functional_graph(backbone).input
        head.set_weights([self.weights[:-1], self.weights[-1]])
        early = split_model(backbone, self.record.split).pef.graph.run([inputs])
        return keras.Model(inputs, head(early[0]), name="detector")


def linear_head(backbone: keras.Model, split: Split) -> keras.Model:
    """Return DBT's head as one dense layer on the mean token, or the mean of a feature map."""
    shape = split_model(backbone, split).pef.graph.outputs[0].shape[1:]
    pool = [layers.Reshape((-1, shape[-1]), name="places"), layers.GlobalAveragePooling1D(name="mean")]
    output = layers.Dense(1, dtype="float32", name="output")
    return keras.Sequential([keras.Input(shape), *pool, output], name="detection_head")


def cheapest_head(
    task: Task, backbone: keras.Model, means: dict[Split, Means], folds: dict[str, np.ndarray]
) -> LinearHead:
    """Fit a head at each split, and return the one with the lowest expected cost for each input.

    Args:
        folds: Those of each kind of row to fit on. Any `validation` and `held_out` rows only judge the head.
    """
    costs_at, heads, tried = costs_by_split(backbone, _two_rows(task)), [], list[Place]()
    for split, rows in means.items():
        weights, unseen = _fit({kind: rows[kind] for kind in folds}), _out_of_fold(rows, folds)
        for kind, further in (("real", "validation"), ("noise", "held_out")):
            scores = linear_scores(weights, rows[further]) if further in rows else ()
            unseen[kind] = np.concatenate([unseen[kind], scores])
        costs, real, noise = costs_at(split), unseen["real"], unseen["noise"]
        tried.append(
            {"split": split, "stopped": stopped(real, noise), "time": time_share(costs, real, noise)}
        )
        heads.append(LinearHead(Head(split, costs, unseen, tried), weights))
    return heads[int(np.argmin([entry["time"] for entry in tried]))]


def trained_head(task: Task, backbone: keras.Model, detector: keras.Model) -> Head:
    """Return the record of a head that trained with its network, and so has no scores out of fold."""
    split = task.recipe.split
    return Head(split, detector_costs(backbone, detector, split, _two_rows(task)))


def _fit(rows: Means) -> np.ndarray:
    kinds = sorted(rows, key=lambda kind: kind in REAL_KINDS)
    is_real = np.concatenate([np.full(len(rows[kind]), kind in REAL_KINDS) for kind in kinds])
    return regression(np.concatenate([rows[kind] for kind in kinds]), is_real, balance=True)[0]


def linear_scores(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (rows @ weights[:-1] + weights[-1])[:, 0]


def _out_of_fold(rows: Means, folds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the score of each real row, and each row of `noise`, from a head that never saw it."""
    found = {kind: np.zeros(len(rows[kind])) for kind in folds if kind in REAL_KINDS or kind == "noise"}
    for fold in np.union1d(folds["real"], folds["noise"]):
        weights = _fit({kind: rows[kind][own != fold] for kind, own in folds.items()})
        for kind, scores in found.items():
            scores[folds[kind] == fold] = linear_scores(weights, rows[kind][folds[kind] == fold])
    return found


def _two_rows(task: Task) -> np.ndarray:
    return np.zeros((2, *task.labelled_batches(range(1)).element_spec[0].shape[1:]), np.float32)
