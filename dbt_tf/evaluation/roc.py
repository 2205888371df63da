"""1:1 verification by true accept rate at fixed false accept rates, as InsightFace computes it for IJB."""

from collections.abc import Sequence

import numpy as np

_CELLS_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 512
_CELLS_PER_GATHER = 40  # what a pair's own product costs, in cells of a matrix product


def pair_scores(features: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each pair's dot product. With millions of pairs among thousands of rows, all products are cheaper."""
    (left, first), (right, second) = (_used(features, column) for column in pairs.T)
    if len(left) * len(right) > _CELLS_PER_GATHER * len(pairs):
        pieces = np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE))
        return np.concatenate([np.vecdot(features[piece[:, 0]], features[piece[:, 1]]) for piece in pieces])
    step = min(len(left), max(1, _CELLS_AT_ONCE // len(right)))
    blocks, rows = np.divmod(first, step)
    parts = np.split(np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks))[:-1])
    scores = np.empty(len(pairs), features.dtype)
    for start, part in zip(range(0, len(left), step), parts, strict=True):
        scores[part] = (left[start : start + step] @ right.T)[rows[part], second[part]]
    return scores


def tar_at_far(
    scores: np.ndarray, genuine: np.ndarray, targets: Sequence[float]
) -> list[tuple[float, float]]:
    """The (TAR, FAR) of the ROC point whose FAR is nearest each target, and so may exceed it.

    Of equally near points, the one with the higher TAR counts.
    """
    fars, tars = (rates[::-1] for rates in _corners(scores, genuine))
    points = (np.abs(fars - target).argmin() for target in targets)
    return [(float(tars[point]), float(fars[point])) for point in points]


def _used(features: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features that `numbers` name, and each one's place among those. IJB's two sides share none."""
    used = np.zeros(len(features), bool)
    used[numbers] = True
    # NumPy sorts 16-bit numbers in linear time.
    return features[used], (np.cumsum(used) - 1).astype(np.min_scalar_type(used.sum())).take(numbers)


def _corners(scores: np.ndarray, genuine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The FARs and TARs of scikit-learn's `roc_curve`, whose sort of indices takes ten times as long."""
    levels, pairs = np.unique(scores, return_counts=True)
    true = np.bincount(np.searchsorted(levels, scores[genuine.astype(bool)]), minlength=len(levels))[::-1]
    false = pairs[::-1] - true
    corner = np.append((np.diff(false) != 0) | (np.diff(true) != 0), True)
    corner[0] = True
    fars, tars = (np.append(0, np.cumsum(counts)[corner]) / counts.sum() for counts in (false, true))
    return fars, tars
