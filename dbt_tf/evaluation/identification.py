"""1:N identification, with distractors in the gallery."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.features import cosines


class Search(NamedTuple):
    """The result of a search, with one entry for each query.

    Attributes:
        right: Whether its best match in the gallery, without the distractors, is the right person.
        distractor: The index of the best distractor if that matches at least as well, and otherwise -1.
    """

    right: NDArray[np.bool_]
    distractor: NDArray[np.integer]

    @property
    def hits(self) -> NDArray[np.bool_]:
        """Whether each query finds the right person at rank 1, with the distractors in the gallery."""
        return self.right & (self.distractor < 0)


def search(
    probes: NDArray[np.floating],
    probe_people: NDArray[np.integer],
    gallery: NDArray[np.floating],
    gallery_people: NDArray[np.integer],
    distractors: NDArray[np.floating],
) -> Search:
    """Search the gallery and the distractors for each query in `probes`. All features have unit length."""
    match, match_cosine = _nearest(probes, gallery)
    distractor, distractor_cosine = _nearest(probes, distractors)
    return Search(
        right=gallery_people[match] == probe_people,
        distractor=np.where(distractor_cosine >= match_cosine, distractor, -1),
    )


def _nearest(
    queries: NDArray[np.floating], candidates: NDArray[np.floating]
) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
    """Return the index of each query's nearest candidate, and their cosine."""
    indices = np.empty(len(queries), int)
    best_cosines = np.empty(len(queries))
    for rows, block in cosines(queries, candidates):
        indices[rows] = block.argmax(axis=1)
        best_cosines[rows] = block.max(axis=1)
    return indices, best_cosines
