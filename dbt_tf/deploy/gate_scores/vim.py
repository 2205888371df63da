"""Virtual-logit matching, or ViM (Wang et al. 2022): the energy, less a multiple of the features' residual.

The residual is the distance to the training features' principal subspace, which has an axis for each class.
That passes through their mean, where the paper takes an origin from the last layer's weights.
"""

import numpy as np
from keras import ops
from numpy.typing import NDArray

from dbt_tf.deploy.gate_scores import energy
from dbt_tf.utils.keras_internals import Tensor


def fit(seen: dict[str, np.ndarray], labels: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Return the subspace, and the scale at which the mean residual equals the mean of the largest logit."""
    features, logits = seen["features"], seen["logits"]
    centre = features.mean(axis=0)
    # With few rows or features, half of their dimensions are left for the residual.
    count = max(1, min(logits.shape[1], min(features.shape) // 2))
    axes = np.linalg.svd(features - centre, full_matrices=False).Vh[:count]
    least_residual = 0.01 * np.linalg.norm(features - centre, axis=1).mean() + 1e-12  # two rows leave none
    residual = max(np.mean(_residuals(features, centre, axes)), least_residual)
    scale = np.max(_centred(logits), axis=1).mean() / residual
    return {"centre": centre, "axes": axes, "scale": np.array(scale, np.float32)}


def score(seen: dict[str, Tensor], centre: Tensor, axes: Tensor, scale: Tensor) -> Tensor:
    residuals = _residuals(seen["features"], centre, axes)
    return energy.score({"logits": _centred(seen["logits"])}) - scale * residuals


def _residuals(features: Tensor, centre: Tensor, axes: Tensor) -> Tensor:
    rows = features - centre
    off_axes = rows - ops.matmul(ops.matmul(rows, ops.transpose(axes)), axes)
    return ops.sqrt(ops.sum(ops.square(off_axes), axis=1))


def _centred(logits: Tensor) -> Tensor:
    """Subtract each row's mean. A binary classifier's logits, 0 and z, then treat both classes alike."""
    return logits - ops.mean(logits, axis=1, keepdims=True)
