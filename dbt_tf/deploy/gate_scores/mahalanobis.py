"""Minus the Mahalanobis distance to the nearest class's mean (Lee et al. 2018).

The features have unit length, and the classes share one covariance, shrunk by Ledoit and Wolf's rule.
That is kept as its principal axes, so it is never larger than the features that it came from.
"""

from typing import Any

import numpy as np
from keras import ops
from sklearn.covariance import ledoit_wolf_shrinkage

from dbt_tf.deploy.gate_scores import knn

_LEAST_SHRINKAGE = 0.01  # the rule gives 0 for two rows of a class


def fit(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    points = (centring := knn.fit(features, labels)).pop("points")
    classes, labels = np.unique(labels, return_inverse=True)
    means = np.stack([points[labels == label].mean(axis=0) for label in range(len(classes))])
    residuals = (points - means[labels]).astype(np.float64)
    _, lengths, axes = np.linalg.svd(residuals, full_matrices=False)
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), _LEAST_SHRINKAGE)
    floor = shrinkage * np.mean(np.square(residuals)) + 1e-10  # the variance off those axes
    gains = ((1 - shrinkage) * lengths**2 / len(points) + floor) ** -0.5 - floor**-0.5
    whitening = {"axes": axes, "gains": gains, "scale": np.array(floor**-0.5)}
    whitening = {name: x.astype(np.float32) for name, x in whitening.items()}
    return {"means": np.asarray(_whitened(means, **whitening)), **centring, **whitening}


def score(seen: dict[str, Any], centre: Any, means: Any, **whitening: Any) -> Any:
    return -knn.nearest(_whitened(knn.centred(seen["features"], centre), **whitening), means)


def _whitened(rows: Any, axes: Any, gains: Any, scale: Any) -> Any:
    return scale * rows + ops.matmul(ops.matmul(rows, ops.transpose(axes)) * gains, axes)
