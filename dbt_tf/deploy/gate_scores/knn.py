"""Minus the distance to the nearest training row, between unit-length features (Sun et al. 2022, k = 1)."""

import numpy as np
from keras import ops
from numpy.typing import NDArray

from dbt_tf.evaluation.features import unit
from dbt_tf.utils.keras_internals import Tensor


def fit(seen: dict[str, np.ndarray], labels: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Return the mean of the unit-length features, and those features less their mean."""
    points = unit(seen["features"])
    centre = points.mean(axis=0)
    return {"centre": centre, "points": points - centre}


def score(seen: dict[str, Tensor], centre: Tensor, points: Tensor) -> Tensor:
    return -distance_to_nearest(centred(seen["features"], centre), points)


def centred(features: Tensor, centre: Tensor) -> Tensor:
    """Scale features to unit length and subtract `centre`.

    Features can be so alike that, without the centring, float32 would lose their differences.
    """
    squared_norms = ops.sum(ops.square(features), axis=1, keepdims=True)
    return features * ops.rsqrt(ops.maximum(squared_norms, 1e-24)) - centre


def distance_to_nearest(rows: Tensor, points: Tensor) -> Tensor:
    """Return each row's Euclidean distance to its nearest point."""
    # |row - point|^2 = |row|^2 + (|point|^2 - 2 row.point), and only the bracket depends on the point.
    brackets = ops.sum(ops.square(points), axis=1) - 2 * ops.matmul(rows, ops.transpose(points))
    return ops.sqrt(ops.relu(ops.sum(ops.square(rows), axis=1) + ops.min(brackets, axis=1)))
