"""Matches embeddings to a gallery's, and says how alike a stranger can look, and so what earns a name."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.embeddings import cosines

UNKNOWN = "unknown"  # what a stranger is called
SAME_PHOTO = 0.99  # a cosine that only copies of one photo reach

_MOST_QUERIES = 2000

_TAIL_SHARE = 0.01
_LEAST_IN_TAIL = 30  # pairs
# In a tail's scales, as measured for SFace: the deviation of all pairs, and how far their median is below it.
_DEVIATION, _MEDIAN_DEPTH = 2.67, 6.4
_TAIL_GROWTH, _MOST_GROWTH = 1.5, 1.15  # a tail grows by this power of the deviation, within this factor
_NEGLIGIBLE = 0.02  # an estimate that adds less to the threshold is not given as its cause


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

    Args:
        blur_axes: Columns along which the embeddings of blurred faces gather, if they are known. The root
            mean square of some faces' lengths along them is about 1 if they are sharp, and grows as their
            tail does.
    """

    start: float
    scale: float
    blur_axes: NDArray[np.float32] | None = None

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


class Threshold(NamedTuple):
    """The similarity above which a face gets a name, and a clause that says what set it."""

    value: float
    cause: str


def naming_threshold(
    tail: Tail, embeddings: NDArray[np.floating], people: NDArray[np.integer], rate: float
) -> Threshold:
    """Return the similarity to a gallery's nearest photo that the share `rate` of strangers exceeds.

    A stranger meets every photo, so those share the rate. That is enough for faces like the ones that gave
    the network's `tail`. Blurred ones, or a family's, are more alike, and the highest estimate holds.
    """
    usual = tail.start - _MEDIAN_DEPTH * tail.scale
    reach = math.atanh(tail.cosine(rate / len(people))) - usual
    heights = {"how similar strangers usually are": usual + reach}
    if tail.blur_axes is not None:
        blur = np.linalg.norm(embeddings @ tail.blur_axes) / math.sqrt(len(embeddings))
        heights["the blur of the enrolled faces, which makes strangers more alike"] = usual + reach * blur
    rows = np.unique(np.linspace(0, len(people) - 1, _MOST_QUERIES).astype(int))
    pairs = _fisher((embeddings[rows] @ embeddings[rows].T)[people[rows, None] < people[rows]])
    if len(pairs):
        median = float(np.median(pairs))
        pairs = pairs[pairs < median + reach]  # the others are of one person in two folders
        spread = max(1, np.sqrt(np.mean(np.square(pairs - median))) / (_DEVIATION * tail.scale))
        doubt = tail.scale / math.comb(people.max() + 1, 2)  # of a median of very few people
        stretch = min(spread**_TAIL_GROWTH, _MOST_GROWTH * spread)
        heights["how alike the gallery's different people are"] = median + doubt + reach * stretch
    highest = max(heights.values())
    cause = next(name for name, height in heights.items() if height > highest - _NEGLIGIBLE)
    return Threshold(math.tanh(highest), cause)


def _fisher(cosines: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.arctanh(np.clip(cosines, -1 + 1e-6, 1 - 1e-6))
