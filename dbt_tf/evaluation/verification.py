"""Face verification by LFW's ten-fold protocol, as InsightFace computes it."""

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.features import unit

FOLDS = 10
_THRESHOLDS = np.arange(0, 4, 0.01)


def pair_distances(embeddings: NDArray[np.floating], pairs: NDArray[np.integer]) -> NDArray[np.floating]:
    """Return the squared distance between the L2-normalised embeddings of each pair, from 0 to 4."""
    directions = unit(embeddings.astype(np.float64))
    return np.square(directions[pairs[:, 0]] - directions[pairs[:, 1]]).sum(axis=1)


def fold_accuracies(distances: NDArray[np.floating], same: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Return the accuracy of each contiguous fold, at the lowest threshold that is best on the other nine."""
    is_right = (distances[:, None] < _THRESHOLDS) == same[:, None]  # for each pair and threshold
    folds = np.array_split(is_right, FOLDS)
    hits = np.stack([fold.sum(axis=0) for fold in folds])
    best = (hits.sum(axis=0) - hits).argmax(axis=1)
    return hits[np.arange(FOLDS), best] / [len(fold) for fold in folds]
