"""Linear heads by logistic regression, and DBT's head as an early exit: its cost, and its best place."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from dbt_tf.evaluation.gate import Costs, stopped, time_share
from dbt_tf.gating.shortcuts import REAL_KINDS
from dbt_tf.modeling.graph import flatten, multiplications
from dbt_tf.modeling.split import cut_at, functional_graph, split_model
from dbt_tf.runs.measurements import Head, Place
from dbt_tf.utils.environment import muted
from dbt_tf.utils.progress import warn

Split = int | str
Means = dict[str, np.ndarray]  # of each row at one split, by the kind of row

_INVERSE_REGULARISATION = 1000
_MOST_ITERATIONS = 1000


def regression(
    features: NDArray[np.floating],
    labels: NDArray[np.integer | np.bool_],
    balance: bool,
    inverse_regularisation: float = _INVERSE_REGULARISATION,
) -> tuple[NDArray[np.floating], float]:
    """Fit a logistic regression, and return its weights and its training accuracy.

    The weights are a kernel for the raw features, with the bias as a last row. Two classes get one column.

    Args:
        balance: Weight the rows so that all classes count alike.
        inverse_regularisation: scikit-learn's `C`, for standardised features whose variances sum to 1.
    """
    mean = features.mean(axis=0)
    deviation = features.std(axis=0)
    deviation += 0.01 * deviation.mean() + 1e-6  # a dead feature must not be blown up
    features = (features - mean) / deviation
    model = LogisticRegression(
        C=inverse_regularisation / features.shape[1],
        class_weight="balanced" if balance else None,
        max_iter=_MOST_ITERATIONS,
    )
    # NumPy and SciPy each have a BLAS, whose idle threads spin. The fit takes turns on both, and is several
    # times quicker on one thread.
    with muted("sklearn", ConvergenceWarning), threadpool_limits(1):
        model.fit(features, labels)
    if model.n_iter_.max() >= _MOST_ITERATIONS:
        warn(f"a linear head had not converged after {_MOST_ITERATIONS:,} iterations")
    # Fold the standardisation into the weights.
    kernel = (model.coef_ / deviation).T
    bias = model.intercept_ - mean @ kernel
    return np.vstack([kernel, bias]), float(model.score(features, labels))


def classifier_weights(
    features: NDArray[np.floating], labels: NDArray[np.integer], balance: bool
) -> tuple[NDArray[np.floating], float]:
    """As `regression`, but with a column for each class, even if there are only one or two."""
    if not labels.any():
        return np.zeros((features.shape[1] + 1, 1)), 1.0
    weights, accuracy = regression(features, labels, balance)
    return (weights * [-0.5, 0.5] if weights.shape[1] == 1 else weights), accuracy


@dataclass(frozen=True)
class LinearHead:
    """A head of one dense layer. `weights` are its kernel, with the bias as the last row.

    It was fitted on rows of the kinds `learnt`.
    """

    record: Head
    weights: np.ndarray
    learnt: tuple[str, ...] = ()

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


def heads_by_cost(
    backbone: keras.Model, batch: np.ndarray, means: dict[Split, Means], folds: dict[str, np.ndarray]
) -> list[LinearHead]:
    """Fit a head at each split, and return them from the lowest expected cost for each input.

    Args:
        batch: Any inputs, on which the work is counted.
        folds: Those of each kind of row to fit on. Any `validation` and `held_out` rows only judge the head.
    """
    costs_at, heads, tried = costs_by_split(backbone, batch), [], list[Place]()
    for split, rows in means.items():
        weights, unseen = _fit({kind: rows[kind] for kind in folds}), _out_of_fold(rows, folds)
        for kind, further in (("real", "validation"), ("noise", "held_out")):
            scores = linear_scores(weights, rows[further]) if further in rows else ()
            unseen[kind] = np.concatenate([unseen[kind], scores])
        costs, real, noise = costs_at(split), unseen["real"], unseen["noise"]
        tried.append(
            {"split": split, "stopped": stopped(real, noise), "time": time_share(costs, real, noise)}
        )
        heads.append(LinearHead(Head(split, costs, unseen, tried), weights, tuple(folds)))
    return [heads[index] for index in np.argsort([entry["time"] for entry in tried], kind="stable")]


def trained_head(backbone: keras.Model, detector: keras.Model, split: Split, batch: np.ndarray) -> Head:
    """Return the record of a head that trained with its network, and so has no scores out of fold."""
    early, whole = (
        sum(multiplications(flatten(functional_graph(model)), batch).values())
        for model in (detector, backbone)
    )
    return Head(split, Costs(early / whole, costs_by_split(backbone, batch)(split).late))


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


def costs_by_split(backbone: keras.Model, batch: np.ndarray) -> Callable[[int | str], Costs]:
    """Return a function that gives the costs of a head at any split, if the head itself is negligible."""
    graph = flatten(functional_graph(backbone))
    counts = multiplications(graph, batch)

    def costs_at(split: int | str) -> Costs:
        early = sum(counts[call] for call in graph.calls_behind(cut_at(graph, split))) / sum(counts.values())
        return Costs(early, 1 - early)

    return costs_at
