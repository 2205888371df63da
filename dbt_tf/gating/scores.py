"""The scores of `recipes.gate_scores`. They use only operations that every export has.

A score takes `seen`, a batch's `logits`, `features` and any `detection`. It returns one value per row, which
is higher for a real input. Its `fit` takes the same for some training rows, as NumPy arrays, with their
labels. That returns the arrays that the score takes as further arguments.
"""

from collections.abc import Collection, Mapping
from pkgutil import resolve_name

import numpy as np
from keras import ops
from numpy.typing import NDArray
from sklearn.covariance import ledoit_wolf_shrinkage

from dbt_tf.data.examples import places_in_class
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.runs.measurements import Named
from dbt_tf.utils.keras_internals import Tensor

# The scores are fitted on at most so many training rows, and numbers in their features.
MOST_GATE_ROWS, MOST_GATE_VALUES = 5000, 8_000_000

_MIN_SHRINKAGE = 0.01  # Ledoit and Wolf's rule gives 0 for two rows of a class
_PERCENTILES = (10, 90)  # to which ReAct clips
_LEAST_SINGULAR_VALUE = 1e-4  # as a share of the largest. Below that, the logits' rounding would be fitted


def rows_to_fit(labels: np.ndarray, feature_size: int, seed: int) -> np.ndarray:
    """Return the training rows to fit the scores on. The classes take turns, so that none is lost."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    turns = places_in_class(labels[order])
    most = max(2, min(MOST_GATE_ROWS, MOST_GATE_VALUES // feature_size))
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])


def fit_scores(names: Collection[str], seen: Named, labels: np.ndarray) -> dict[str, Named]:
    """Return the fitted arrays of each of these scores that needs any."""
    return {name: resolve_name(fit)(seen, labels) for name in names if (fit := GATE_SCORES[name].fit)}


def score_by(name: str, seen: Mapping[str, Tensor], fitted: Mapping[str, Tensor]) -> Tensor:
    """Return a batch's score of this name, given what its `fit` made."""
    seen, fitted = ({key: ops.convert_to_tensor(x) for key, x in own.items()} for own in (seen, fitted))
    return resolve_name(GATE_SCORES[name].score)(seen, **fitted)


def detector(seen: dict[str, Tensor]) -> Tensor:
    """The logit of DBT's own head, the ABC."""
    return seen["detection"]


def softmax(seen: dict[str, Tensor]) -> Tensor:
    """The log of the maximum softmax (Hendrycks and Gimpel 2017). For faces, over the training people."""
    gaps = seen["logits"] - ops.max(seen["logits"], axis=1, keepdims=True)
    is_best = ops.cast(gaps >= 0, "float32")
    # The maximum softmax is 1 / (1 + rest), where `rest` sums exp(gap) over all classes but one of the best.
    rest = ops.sum(ops.exp(gaps) - is_best, axis=1) + (ops.sum(is_best, axis=1) - 1)
    # This is log1p, which the exports lack. With log(1 + rest), all confident answers would tie at 0.
    return -ops.where(rest < 1e-3, rest * (1 - rest / 2), ops.log(1 + rest))


def energy(seen: dict[str, Tensor]) -> Tensor:
    """The negative free energy of the logits (Liu et al. 2020)."""
    best = ops.max(seen["logits"], axis=1, keepdims=True)
    return best[:, 0] + ops.log(ops.sum(ops.exp(seen["logits"] - best), axis=1))


def fit_knn(seen: dict[str, np.ndarray], labels: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Return the mean of the unit-length features, and those features less their mean."""
    points = unit(seen["features"])
    centre = points.mean(axis=0)
    return {"centre": centre, "points": points - centre}


def knn(seen: dict[str, Tensor], centre: Tensor, points: Tensor) -> Tensor:
    """Minus the distance to the nearest training row, at unit length (Sun et al. 2022, k = 1)."""
    return -_distance_to_nearest(_centred(seen["features"], centre), points)


def _centred(features: Tensor, centre: Tensor) -> Tensor:
    """Scale features to unit length and subtract `centre`.

    Features can be so alike that, without the centring, float32 would lose their differences.
    """
    squared_norms = ops.sum(ops.square(features), axis=1, keepdims=True)
    return features * ops.rsqrt(ops.maximum(squared_norms, 1e-24)) - centre


def _distance_to_nearest(rows: Tensor, points: Tensor) -> Tensor:
    """Return each row's Euclidean distance to its nearest point."""
    # |row - point|^2 = |row|^2 + (|point|^2 - 2 row.point), and only the bracket depends on the point.
    brackets = ops.sum(ops.square(points), axis=1) - 2 * ops.matmul(rows, ops.transpose(points))
    return ops.sqrt(ops.relu(ops.sum(ops.square(rows), axis=1) + ops.min(brackets, axis=1)))


def fit_mahalanobis(
    seen: dict[str, np.ndarray], labels: NDArray[np.integer]
) -> dict[str, NDArray[np.floating]]:
    """Return the features' centre, the arrays that whiten them, and the whitened means of the classes."""
    centred = fit_knn(seen, labels)
    points = centred["points"]
    classes, labels = np.unique(labels, return_inverse=True)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(len(classes))])
    residuals = (points - means[labels]).astype(np.float64)
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), _MIN_SHRINKAGE)
    variance_off_axes = shrinkage * np.mean(np.square(residuals)) + 1e-10
    variance_on_axes = (1 - shrinkage) * singular_values**2 / len(points) + variance_off_axes
    scale = variance_off_axes**-0.5
    whitening = {"axes": axes, "gains": variance_on_axes**-0.5 - scale, "scale": np.array(scale)}
    whitening = {name: array.astype(np.float32) for name, array in whitening.items()}
    return {"means": np.asarray(_whitened(means, **whitening)), "centre": centred["centre"], **whitening}


def mahalanobis(seen: dict[str, Tensor], centre: Tensor, means: Tensor, **whitening: Tensor) -> Tensor:
    """Minus the Mahalanobis distance to the nearest class's mean (Lee et al. 2018).

    The features have unit length, and the classes share one covariance, shrunk by Ledoit and Wolf's rule.
    That is kept as its principal axes, so it is never larger than the features that it came from.
    """
    rows = _whitened(_centred(seen["features"], centre), **whitening)
    return -_distance_to_nearest(rows, means)


def _whitened(rows: Tensor, axes: Tensor, gains: Tensor, scale: Tensor) -> Tensor:
    """Multiply by the covariance's inverse square root: `scale`, plus `gains` along the principal `axes`."""
    return scale * rows + ops.matmul(ops.matmul(rows, ops.transpose(axes)) * gains, axes)


def fit_react(seen: dict[str, np.ndarray], labels: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Return the limits of the centred features, and the dense layer that takes those to the logits.

    That layer comes from least squares, so the score needs to know nothing of the network's own.
    """
    centre = seen["features"].mean(axis=0)
    features, logits = (seen["features"] - centre).astype(np.float64), seen["logits"]
    logits = logits - logits.mean(axis=1, keepdims=True)  # or a binary classifier's 0 and z would favour z
    bias, deviation = logits.mean(axis=0), features.std(axis=0)
    deviation += 0.01 * deviation.mean() + 1e-6  # as the linear probe scales them, whose layer is then exact
    kernel = (
        np.linalg.lstsq(features / deviation, logits - bias, _LEAST_SINGULAR_VALUE)[0] / deviation[:, None]
    )
    low, high = np.percentile(features, _PERCENTILES, axis=0)
    found = {"centre": centre, "low": low, "high": high, "kernel": kernel, "bias": bias}
    return {name: array.astype(np.float32) for name, array in found.items()}


def react(
    seen: dict[str, Tensor], centre: Tensor, low: Tensor, high: Tensor, kernel: Tensor, bias: Tensor
) -> Tensor:
    """The energy of the logits that clipped features give, after ReAct (Sun et al. 2021).

    An input far from all training rows can have large logits, and so look real. Clipping bounds what any one
    feature adds. The paper has one upper limit for all features, which come from a ReLU. Here each has its
    own, and a lower one too.
    """
    clipped = ops.minimum(ops.maximum(seen["features"] - centre, low), high)
    return energy({"logits": ops.matmul(clipped, kernel) + bias})
