"""Pools embeddings, and scores pairs of them by LFW's ten-fold protocol, as InsightFace computes it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

_CELLS_AT_ONCE = 1 << 24

FOLDS = 10
_THRESHOLDS = np.arange(0, 4, 0.01)

_DRAWN_PER_FOLD = 300


def unit(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the rows scaled to unit length. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def centres(
    batches: Iterable[NDArray[np.floating]],
    sets: NDArray[np.integer],
    weights: NDArray[np.floating] | None = None,
) -> NDArray[np.floating]:
    """Return each set's weighted sum of embeddings, at unit length. Only one batch is in memory at a time.

    Args:
        batches: The embeddings, in pieces of any length.
        sets: Each embedding's set, numbered from 0.
        weights: Each embedding's weight. By default, all count alike.
    """
    from scipy.sparse import csr_array  # which is slow to import, and naming faces needs none

    sums = np.zeros(0)
    start = 0
    for batch in batches:
        if start == 0:
            sums = np.zeros((sets.max() + 1, batch.shape[1]))
        rows = slice(start, start + len(batch))
        start = rows.stop
        batch_sets, set_of_row = np.unique(sets[rows], return_inverse=True)
        row_weights = np.ones(len(batch)) if weights is None else weights[rows]
        membership = csr_array((row_weights, (set_of_row, np.arange(len(batch)))))
        sums[batch_sets] += membership @ batch
    return unit(sums)


def media_weights(templates: NDArray[np.integer], media: NDArray[np.integer]) -> NDArray[np.floating]:
    """Return IJB's weight for each image, by which all the frames of a video count as much as one photo."""
    _, medium, sizes = np.unique([templates, media], axis=1, return_inverse=True, return_counts=True)
    return 1 / sizes[medium]


def cosines(
    rows: NDArray[np.floating], columns: NDArray[np.floating]
) -> Iterator[tuple[slice, NDArray[np.floating]]]:
    """Yield `rows @ columns.T` for unit vectors in blocks, each with the slice of `rows` that it covers."""
    step = max(1, _CELLS_AT_ONCE // len(columns))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        yield block, rows[block] @ columns.T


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


def draw_indices(labels: np.ndarray) -> np.ndarray:
    """Return the two row numbers of each pair, always the same ones.

    Each fold draws from people of its own, so the spread of folds shows the luck of who was held out.
    """
    rng = np.random.default_rng(0)
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts = np.cumsum(counts) - counts
    pairs = []
    for members in np.array_split(rng.permutation(len(counts)), FOLDS):
        person = rng.choice(members, _DRAWN_PER_FOLD)
        stranger = (person + rng.integers(1, len(counts), len(person))) % len(counts)
        first = rng.integers(counts[person])
        second = (first + rng.integers(1, counts[person])) % counts[person]
        strangers_image = rng.integers(counts[stranger])
        pairs.append(np.stack([starts[person] + first, starts[person] + second], axis=1))
        pairs.append(np.stack([starts[person] + first, starts[stranger] + strangers_image], axis=1))
    return order[np.concatenate(pairs)]
