"""One feature for a set of images: an IJB template, a video, or a person."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_CELLS_AT_ONCE = 1 << 24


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
