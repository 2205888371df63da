"""Minus the distance to the nearest training row, between unit-length features (Sun et al. 2022, k = 1)."""

from typing import Any

import numpy as np
from keras import ops

from dbt_tf.evaluation.features import unit


def fit(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    centre = (points := unit(features)).mean(axis=0)
    return {"centre": centre, "points": points - centre}


def score(seen: dict[str, Any], centre: Any, points: Any) -> Any:
    return -nearest(centred(seen["features"], centre), points)


def centred(features: Any, centre: Any) -> Any:
    """Of unit length, less their mean: features can be so alike that float32 would lose their differences."""
    return features * ops.rsqrt(ops.maximum(ops.sum(ops.square(features), 1, keepdims=True), 1e-24)) - centre


def nearest(rows: Any, points: Any) -> Any:
    """Each row's distance to its nearest point."""
    squares = ops.sum(ops.square(points), axis=1) - 2 * ops.matmul(rows, ops.transpose(points))
    return ops.sqrt(ops.relu(ops.sum(ops.square(rows), axis=1) + ops.min(squares, axis=1)))
