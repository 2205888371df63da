"""1:1 verification by true accept rate at fixed false accept rates, as InsightFace computes it for IJB."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_curve

from dbt_tf.evaluation.features import cosines


def pair_scores(features: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each pair's dot product. With millions of pairs among thousands of rows, all products are cheaper."""
    order = np.argsort(pairs[:, 0], kind="stable")
    first, second = pairs[order].T
    scores = np.empty(len(pairs), features.dtype)
    for rows, block in cosines(features, features):
        part = slice(*np.searchsorted(first, [rows.start, rows.stop]))
        scores[order[part]] = block[first[part] - rows.start, second[part]]
    return scores


def tar_at_far(
    scores: np.ndarray, genuine: np.ndarray, targets: Sequence[float]
) -> list[tuple[float, float]]:
    """The (TAR, FAR) of the ROC point whose FAR is nearest each target, and so may exceed it.

    Of equally near points, the one with the higher TAR counts.
    """
    fars, tars = (rates[::-1] for rates in roc_curve(genuine, scores)[:2])
    points = (np.abs(fars - target).argmin() for target in targets)
    return [(float(tars[point]), float(fars[point])) for point in points]
