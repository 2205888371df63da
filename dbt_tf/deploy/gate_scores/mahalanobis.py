"""Minus the Mahalanobis distance to the nearest class's mean (Lee et al. 2018).

The features have unit length, and the classes share one covariance, shrunk by Ledoit and Wolf's rule.
That is kept as its principal axes, so it is never larger than the features that it came from.
"""

import numpy as np
from keras import ops
from numpy.typing import NDArray
from sklearn.covariance import ledoit_wolf_shrinkage

from dbt_tf.deploy.gate_scores import knn
from dbt_tf.utils.keras_internals import Tensor

_MIN_SHRINKAGE = 0.01  # the rule gives 0 for two rows of a class


def fit(seen: dict[str, np.ndarray], labels: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Return the features' centre, the arrays that whiten them, and the whitened means of the classes."""
    centred = knn.fit(seen, labels)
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


def score(seen: dict[str, Tensor], centre: Tensor, means: Tensor, **whitening: Tensor) -> Tensor:
    rows = _whitened(knn.centred(seen["features"], centre), **whitening)
    return -knn.distance_to_nearest(rows, means)


def _whitened(rows: Tensor, axes: Tensor, gains: Tensor, scale: Tensor) -> Tensor:
    """Multiply by the covariance's inverse square root: `scale`, plus `gains` along the principal `axes`."""
    return scale * rows + ops.matmul(ops.matmul(rows, ops.transpose(axes)) * gains, axes)
