"""1:N identification, with distractors in the gallery."""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.features import cosines


class Search(NamedTuple):
    """For each probe: whether its best match in the gallery alone is the right person, and the distractor
    that matches at least as well as that, or -1.
    """

    right: np.ndarray
    distractor: np.ndarray

    @property
    def hits(self) -> np.ndarray:
        return self.right & (self.distractor < 0)


def search(
    probes: np.ndarray,
    probe_people: np.ndarray,
    gallery: np.ndarray,
    gallery_people: np.ndarray,
    distractors: np.ndarray,
) -> Search:
    """Takes unit vectors."""
    (match, likeness), (distractor, rival) = _nearest(probes, gallery), _nearest(probes, distractors)
    return Search(gallery_people[match] == probe_people, np.where(rival >= likeness, distractor, -1))


def _nearest(probes: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indices, values = np.empty(len(probes), int), np.empty(len(probes))
    for rows, block in cosines(probes, candidates):
        indices[rows], values[rows] = block.argmax(axis=1), block.max(axis=1)
    return indices, values
