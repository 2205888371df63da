"""Each protocol against a hand-worked case, and against the slow, obvious way."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from dbt_tf.evaluation.embeddings import centres, media_weights
from dbt_tf.faces.matching import search
from dbt_tf.paper import ijb
from dbt_tf.paper.angles import class_angles
from dbt_tf.paper.ijb import pair_scores, tar_at_far

seeds = st.integers(0, 1000)


@pytest.fixture(autouse=True, scope="module")
def _small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbt_tf.evaluation.embeddings._CELLS_AT_ONCE", 30)
        patch.setattr(ijb, "_CELLS_AT_ONCE", 30)
        yield


def normalised(vector):
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def at(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)


@given(seeds)
def test_a_template_sums_the_means_of_its_media(seed):
    rng = np.random.default_rng(seed)
    embeddings, scores = rng.normal(size=(40, 5)), rng.random(40)
    templates, media = rng.permutation(np.arange(40) % 6), rng.integers(3, size=40)
    weighted = embeddings * scores[:, None]
    expected = [
        sum(weighted[(templates == t) & (media == m)].mean(axis=0) for m in set(media[templates == t]))
        for t in range(6)
    ]
    weights = scores * media_weights(templates, media)
    found = centres(np.array_split(embeddings, 7), templates, weights)
    np.testing.assert_allclose(found, normalised(np.array(expected)))


@given(seeds, st.sampled_from([(11, 50), (3000, 600)]))
def test_pair_scores_are_dot_products_among_few_rows_or_many(seed, sizes):
    rng, (count, length) = np.random.default_rng(seed), sizes
    rows, pairs = rng.normal(size=(count, 4)), rng.integers(count, size=(length, 2))
    np.testing.assert_allclose(pair_scores(rows, pairs), [rows[a] @ rows[b] for a, b in pairs])


def test_the_nearest_roc_point_counts_even_if_its_far_exceeds_the_target():
    # By falling score. The corners of the ROC are at FAR 0, 1/4, 3/4 and 1.
    genuine = np.array([1, 0, 1, 1, 0, 0, 1, 0], bool)
    points = tar_at_far(-np.arange(8.0), genuine, [0.1, 0.2, 0.5, 0.9])
    assert points == [(0.25, 0), (0.75, 0.25), (1, 0.75), (1, 1)]


@given(seeds)
def test_tar_and_far_are_those_of_a_threshold_and_no_corner_is_nearer(seed):
    rng = np.random.default_rng(seed)
    genuine = rng.permutation(np.arange(300) < 40)
    scores, target = rng.normal(genuine), rng.uniform(0, 0.3)
    rates = [((scores[genuine] >= t).mean(), (scores[~genuine] >= t).mean()) for t in [np.inf, *scores]]
    ((tar, far),) = tar_at_far(scores, genuine, [target])
    assert tar == max(t for t, f in rates if f == far)
    corners = [f for f in {f for _, f in rates} if len({t for t, other in rates if other == f}) > 1]
    assert abs(far - target) <= min(abs(f - target) for f in corners)


@given(seeds, st.integers(0, 3))
def test_the_points_are_scikit_learns_also_among_tied_scores(seed, decimals):
    rng = np.random.default_rng(seed)
    genuine = rng.permutation(np.arange(200) < 30)
    scores, targets = rng.normal(genuine).round(decimals), np.linspace(0, 1, 400)
    fars, tars = (rates[::-1] for rates in roc_curve(genuine, scores)[:2])
    nearest = np.abs(fars - targets[:, None]).argmin(axis=1)
    assert tar_at_far(scores, genuine, targets) == list(zip(tars[nearest], fars[nearest], strict=True))


def test_a_probe_can_lose_to_a_person_or_to_a_distractor():
    found = search(at(5, 30, 80, 120), np.array([7, 7, 7, 7]), at(0, 90), np.array([7, 8]), at(125, 40))
    assert found.right.tolist() == [True, True, False, False]
    assert found.distractor.tolist() == [-1, 1, -1, 0]
    assert found.hits.tolist() == [True, False, False, False]


@given(seeds)
def test_rank_1_is_that_of_one_gallery_that_holds_the_distractors(seed):
    rng = np.random.default_rng(seed)
    gallery, distractors = normalised(rng.normal(size=(2, 8, 3)))
    people = rng.integers(8, size=25)
    probes = normalised(gallery[people] + rng.normal(0, 0.4, (25, 3)))
    best = [np.linalg.norm(np.vstack([gallery, distractors]) - probe, axis=1).argmin() for probe in probes]
    found = search(probes, people, gallery, np.arange(8), distractors)
    assert found.hits.tolist() == (best == people).tolist()
    assert found.distractor.tolist() == [max(index - 8, -1) for index in best]


def test_angles_are_means_over_classes_and_ignore_length():
    embeddings = at(-10, 10, 40, 100) * [[1], [5], [2], [3]]  # the centres are at 0, 40 and 100 degrees
    expected = {"min_inter": (40 + 40 + 60) / 3, "intra": 10 / 3, "inter": (40 + 60 + 100) / 3}
    assert class_angles(embeddings, np.array([0, 0, 1, 2])) == pytest.approx(expected, abs=1e-5)


def test_inter_angles_over_several_blocks():
    rows = normalised(np.random.default_rng(0).normal(size=(12, 4)))
    angles = [np.degrees(np.arccos(a @ b)) for a, b in itertools.permutations(rows, 2)]
    found = class_angles(rows, np.arange(12))
    assert found["inter"] == pytest.approx(np.mean(angles))
    assert found["min_inter"] == pytest.approx(np.reshape(angles, (12, 11)).min(axis=1).mean())
