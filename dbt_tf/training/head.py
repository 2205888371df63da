"""DBT's head as an early exit: what it costs, and after a probe, the block at which it pays best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from dbt_tf.evaluation.early_exit import Costs, stopped, time_share
from dbt_tf.modeling.cost import multiplications
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, functional_graph, split_model
from dbt_tf.runs.measurements import Head
from dbt_tf.training.regression import regression
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError

_FOLDS = 5

Split = int | str
Means = dict[str, np.ndarray]  # of each row at one split, by the kind of row


@dataclass(frozen=True)
class LinearHead:
    """`weights` are a kernel, with the bias as its last row."""

    record: Head
    weights: np.ndarray

    def scores(self, means: np.ndarray) -> np.ndarray:
        return _scores(self.weights, means).astype(np.float32)

    def detector(self, backbone: keras.Model) -> keras.Model:
        """As `DBTModel.detector_model`."""
        head, inputs = linear_head(backbone, self.record.split), functional_graph(backbone).input
        head.set_weights([self.weights[:-1], self.weights[-1]])
        early = split_model(backbone, self.record.split).pef.graph.run([inputs])
        return keras.Model(inputs, head(early[0]), name="detector")


def linear_head(backbone: keras.Model, split: Split) -> keras.Model:
    """DBT's head as one dense layer on the mean token, or the mean of a feature map."""
    shape = split_model(backbone, split).pef.graph.outputs[0].shape[1:]
    pool = [layers.Reshape((-1, shape[-1]), name="places"), layers.GlobalAveragePooling1D(name="mean")]
    output = layers.Dense(1, dtype="float32", name="output")
    return keras.Sequential([keras.Input(shape), *pool, output], name="detection_head")


def cheapest_head(task: Task, backbone: keras.Model, means: dict[Split, Means]) -> LinearHead:
    """Fits one at each split, on `real` and `noise` rows. Any `validation` and `held_out` rows help judge."""
    costs_at, heads, tried = _costs(task, backbone), [], []
    for split, rows in means.items():
        weights, unseen = _fit(rows["real"], rows["noise"]), _out_of_fold(rows["real"], rows["noise"])
        for kind, further in (("real", "validation"), ("noise", "held_out")):
            scores = _scores(weights, rows[further]) if further in rows else ()
            unseen[kind] = np.concatenate([unseen[kind], scores])
        costs, real, noise = costs_at(split), unseen["real"], unseen["noise"]
        tried.append(
            {"split": split, "stopped": stopped(real, noise), "time": time_share(costs, real, noise)}
        )
        heads.append(LinearHead(Head(split, costs, unseen, tried), weights))
    return heads[int(np.argmin([entry["time"] for entry in tried]))]


def trained_head(task: Task, backbone: keras.Model, detector: keras.Model) -> Head:
    """It has seen all the training rows, so it has no scores out of fold."""
    costs, whole = _costs(task, backbone)(task.recipe.split), _count(task, backbone)
    return Head(task.recipe.split, Costs(_count(task, detector) / whole, costs.late), {}, [])


def _fit(real: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return regression(np.concatenate([noise, real]), np.arange(len(noise) + len(real)) >= len(noise), True)[0]


def _scores(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (rows @ weights[:-1] + weights[-1])[:, 0]


def _out_of_fold(real: np.ndarray, noise: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's score from a head that never saw it.

    The real rows take turns, so that each fold has every class. The noise is cut into stretches, so that a
    fold meets folders and recordings that its head did not, as it will at work.
    """
    if (count := min(_FOLDS, len(real), len(noise))) < 2:
        raise InputError("--noise: has one file to train on. A head needs two, and is better for hundreds")
    rows = {"real": real, "noise": noise}
    folds = {"real": np.arange(len(real)) % count, "noise": np.arange(len(noise)) * count // len(noise)}
    found = {kind: np.zeros(len(x)) for kind, x in rows.items()}
    for fold in range(count):
        weights = _fit(*(x[folds[kind] != fold] for kind, x in rows.items()))
        for kind, x in rows.items():
            found[kind][folds[kind] == fold] = _scores(weights, x[folds[kind] == fold])
    return found


def _costs(task: Task, backbone: keras.Model) -> Callable[[Split], Costs]:
    graph = flatten(functional_graph(backbone))
    counts = multiplications(graph, _two_rows(task))

    def at(split: Split) -> Costs:
        early = sum(counts[call] for call in graph.calls_behind(cut_at(graph, split))) / sum(counts.values())
        return Costs(early, 1 - early)

    return at


def _count(task: Task, model: keras.Model) -> int:
    return sum(multiplications(flatten(functional_graph(model)), _two_rows(task)).values())


def _two_rows(task: Task) -> Any:
    return np.zeros((2, *task.labelled_batches(range(1)).element_spec[0].shape[1:]), np.float32)
