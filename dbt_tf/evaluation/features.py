"""One feature for a set of images: an IJB template, a video, or a person."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array

_CELLS_AT_ONCE = 1 << 24


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def centres(batches: Iterable[np.ndarray], sets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The direction of each set's weighted sum. Memory holds one batch, and a row for each set.

    Args:
        batches: The embeddings, in pieces of any length.
        sets: Each embedding's set, numbered from 0.
    """
    sums, done = np.zeros(0), 0
    for batch in batches:
        if not done:
            sums = np.zeros((sets.max() + 1, batch.shape[1]))
        rows = slice(done, done := done + len(batch))
        touched, places = np.unique(sets[rows], return_inverse=True)
        amounts = np.ones(len(batch)) if weights is None else weights[rows]
        sums[touched] += csr_array((amounts, (places, np.arange(len(batch))))) @ batch
    return unit(sums)


def media_weights(templates: np.ndarray, media: np.ndarray) -> np.ndarray:
    """IJB's weights, by which all the frames of one video count as much as one photo."""
    _, medium, sizes = np.unique([templates, media], axis=1, return_inverse=True, return_counts=True)
    return 1 / sizes[medium]


def cosines(rows: np.ndarray, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The matrix of products between unit vectors, some rows at a time."""
    step = max(1, _CELLS_AT_ONCE // len(columns))
    for start in range(0, len(rows), step):
        yield slice(start, start + step), rows[start : start + step] @ columns.T
