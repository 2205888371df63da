"""1:1 verification by true accept rate at fixed false accept rates, as InsightFace computes it for IJB."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CELLS_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 512
_CELLS_PER_GATHER = 40  # what a pair's own product costs, in cells of a matrix product


def pair_scores(features: NDArray[np.floating], pairs: NDArray[np.integer]) -> NDArray[np.floating]:
    """Return the dot product of each pair of rows of `features`.

    With millions of pairs among thousands of rows, it is cheaper to compute all products and pick from them.
    """
    left, left_index = _used_rows(features, pairs[:, 0])
    right, right_index = _used_rows(features, pairs[:, 1])
    if len(left) * len(right) > _CELLS_PER_GATHER * len(pairs):
        pieces = np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE))
        return np.concatenate([np.vecdot(features[piece[:, 0]], features[piece[:, 1]]) for piece in pieces])

    # Multiply one block of left rows at a time, and pick the scores of the pairs that fall in it.
    block_rows = min(len(left), max(1, _CELLS_AT_ONCE // len(right)))
    block_of_pair, row_in_block = np.divmod(left_index, block_rows)
    block_ends = np.cumsum(np.bincount(block_of_pair))
    pairs_by_block = np.split(np.argsort(block_of_pair, kind="stable"), block_ends[:-1])
    scores = np.empty(len(pairs), features.dtype)
    for start, members in zip(range(0, len(left), block_rows), pairs_by_block, strict=True):
        block = left[start : start + block_rows]
        scores[members] = (block @ right.T)[row_in_block[members], right_index[members]]
    return scores


def tar_at_far(
    scores: NDArray[np.floating], genuine: NDArray[np.bool_], targets: Sequence[float]
) -> list[tuple[float, float]]:
    """Return the (TAR, FAR) of the ROC point whose FAR is nearest each target, and so may exceed it.

    Of equally near points, the one with the higher TAR counts.
    """
    fars, tars = _roc_curve(scores, genuine)
    fars, tars = fars[::-1], tars[::-1]  # `argmin` takes the first of equals
    points = (np.abs(fars - target).argmin() for target in targets)
    return [(float(tars[point]), float(fars[point])) for point in points]


def _used_rows(
    features: NDArray[np.floating], indices: NDArray[np.integer]
) -> tuple[NDArray[np.floating], NDArray[np.integer]]:
    """Return the rows of `features` that `indices` name, and `indices` renumbered to point into those.

    This shrinks the matrix of all products, as the two sides of IJB's pairs share no rows.
    """
    used = np.zeros(len(features), bool)
    used[indices] = True
    # The smallest type, because NumPy sorts 16-bit numbers in linear time.
    renumbered = (np.cumsum(used) - 1).astype(np.min_scalar_type(used.sum()))
    return features[used], renumbered.take(indices)


def _roc_curve(
    scores: NDArray[np.floating], genuine: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the FARs and TARs of scikit-learn's `roc_curve`, whose `argsort` takes ten times as long."""
    thresholds, counts = np.unique(scores, return_counts=True)
    genuine_ranks = np.searchsorted(thresholds, scores[genuine.astype(bool)])
    # The genuine and impostor pairs that each threshold newly accepts, from the highest down.
    true_accepts = np.bincount(genuine_ranks, minlength=len(thresholds))[::-1]
    false_accepts = counts[::-1] - true_accepts
    is_corner = np.append((np.diff(false_accepts) != 0) | (np.diff(true_accepts) != 0), True)
    is_corner[0] = True
    fars = np.append(0, np.cumsum(false_accepts)[is_corner]) / false_accepts.sum()
    tars = np.append(0, np.cumsum(true_accepts)[is_corner]) / true_accepts.sum()
    return fars, tars
