"""Matches embeddings to a gallery's, and says how alike a stranger can look, and so what earns a name."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.embeddings import cosines

SAME_PHOTO = 0.99  # a cosine that only copies of one photo reach

_MOST_QUERIES = 2000

_TAIL_SHARE = 0.01
_LEAST_IN_TAIL = 30  # pairs
_DOUBT = 3  # scales by which a median of two people may lie too low: about two standard errors
_OUTLYING = 6  # scales above the median. One stranger in 600 gets so far
# Of Gumbel's distribution, which the best of many matches follows, in scales from its median:
_LOWER_QUARTILE, _MEAN_OF_UPPER_HALF = 0.693, 1.179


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


def named_by_the_others(
    embeddings: NDArray[np.floating], people: NDArray[np.integer], threshold: float
) -> NDArray[np.bool_]:
    """Return whether the rest of a gallery names each photo rightly, for people who have several.

    Of a large gallery, evenly spaced photos are taken.
    """
    queries = np.flatnonzero(np.bincount(people)[people] > 1)
    queries = queries[:: len(queries) // _MOST_QUERIES + 1]
    hits = np.zeros(len(queries), bool)
    for rows, block in cosines(embeddings[queries], embeddings):
        block[block > SAME_PHOTO] = -1
        hits[rows] = (people[block.argmax(axis=1)] == people[queries[rows]]) & (block.max(axis=1) > threshold)
    return hits


def alike_people(
    embeddings: NDArray[np.floating], people: NDArray[np.integer], threshold: float
) -> list[tuple[int, int, float]]:
    """Return two people's numbers and their photos' mean cosine, where that exceeds `threshold`.

    Each person is paired with at most one later one. The most alike come first.
    """
    means = np.zeros((people.max() + 1, embeddings.shape[1]), np.float32)
    np.add.at(means, people, embeddings / np.bincount(people)[people, None])
    pairs = []
    for rows, block in cosines(means, means):
        later = np.triu(block, rows.start + 1)
        for row in np.flatnonzero(later.max(axis=1) > threshold).tolist():
            pairs.append((rows.start + row, int(later[row].argmax()), float(later[row].max())))
    return sorted(pairs, key=lambda pair: -pair[2])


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


class Tail(NamedTuple):
    """One pair of different people in a hundred exceeds `start`. Each further `scale` divides that by e.

    The cosines are taken through Fisher's transform, `arctanh`. Their upper tail is then close to
    exponential, and a normal tail is lighter, so two numbers extend it to any rate on the safe side.
    """

    start: float
    scale: float

    @classmethod
    def of(cls, embeddings: NDArray[np.floating], people: NDArray[np.integer]) -> "Tail":
        """Fit the tail to all pairs of different people among some unit embeddings."""
        pairs = np.sort(_fisher((embeddings @ embeddings.T)[people[:, None] < people]))
        count = min(max(round(_TAIL_SHARE * len(pairs)), _LEAST_IN_TAIL), len(pairs) // 2)
        edge, scale = pairs[-count - 1], np.mean(pairs[-count:]) - pairs[-count - 1]
        return cls(float(edge + scale * math.log(count / len(pairs) / _TAIL_SHARE)), float(scale))

    def cosine(self, share: float) -> float:
        """Return the cosine that this share of pairs exceeds."""
        return math.tanh(self.start + self.scale * math.log(_TAIL_SHARE / share))


SFACE_TAIL = Tail(0.3203, 0.0334)  # of 524 people in LFW; docs/results.md has the command


def naming_threshold(
    tail: Tail, embeddings: NDArray[np.floating], people: NDArray[np.integer], rate: float
) -> float:
    """Return the similarity to a gallery's nearest photo that the share `rate` of strangers exceeds.

    A stranger meets every photo, so those share the rate. That is enough for faces like the ones that gave
    the network's `tail`. Grey or blurred ones, or a family's, can be more alike. The gallery shows that, as
    each of its photos is a stranger to its other people. The higher of the two thresholds holds.
    """
    expected = tail.cosine(rate / len(people))
    if np.ptp(people) == 0:
        return expected
    queries = np.unique(np.linspace(0, len(people) - 1, _MOST_QUERIES).astype(int))
    best = np.empty(len(queries))
    for rows, block in cosines(embeddings[queries], embeddings):
        best[rows] = _fisher(np.where(people[queries[rows], None] == people, -1, block).max(axis=1))
    photos_met = len(people) - np.bincount(people)[people[queries]]
    best += tail.scale * np.log(len(people) / photos_met)  # as a stranger meets them all

    median = np.median(best)
    scale = max(tail.scale, (median - np.quantile(best, 0.25)) / _LOWER_QUARTILE)
    # An outlier is a person with two folders, or a photo in the wrong one.
    upper_half = best[(median <= best) & (best < median + _OUTLYING * scale)]
    scale = max(tail.scale, (upper_half.mean() - median) / _MEAN_OF_UPPER_HALF)
    median += _DOUBT * tail.scale / math.sqrt(people.max())
    return max(expected, math.tanh(median + scale * math.log(math.log(2) / -math.log1p(-rate))))


def _fisher(cosines: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.arctanh(np.clip(cosines, -1 + 1e-6, 1 - 1e-6))
