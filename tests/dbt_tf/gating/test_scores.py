"""Each score against SciPy or scikit-learn."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, logsumexp
from sklearn.covariance import LedoitWolf
from sklearn.preprocessing import normalize

from dbt_tf.gating.linear_heads import classifier_weights
from dbt_tf.gating.scores import energy, fit_knn, fit_mahalanobis, fit_react, knn, mahalanobis, react, softmax


def test_scores_of_logits_keep_confident_answers_apart():
    logits = np.array([[1, 2, 2], [0, -3, 1], [200, 180, 100], [200, 175, 100], [8, 0, 0]], np.float32)
    seen, exact = {"logits": tf.constant(logits)}, logits.astype(float)
    np.testing.assert_allclose(softmax(seen), log_softmax(exact, axis=1).max(axis=1), rtol=1e-4)
    np.testing.assert_allclose(energy(seen), logsumexp(exact, axis=1), rtol=1e-6)


@pytest.mark.parametrize(("rows", "width", "offset"), [(200, 6, 0), (30, 80, 0), (30, 80, 300)])
def test_distances_are_between_unit_features_even_if_those_are_few_or_alike(rows, width, offset):
    rng, labels = np.random.default_rng(0), 2 * (np.arange(rows) % 3)
    train = (rng.normal(size=(rows, width)) * rng.uniform(0.2, 2, width) + labels[:, None] + offset).astype(
        "f4"
    )
    new = (rng.normal(1, 2, (9, width)) + offset).astype("f4")
    points, queries = normalize(train.astype(float)), normalize(new.astype(float))
    means = np.stack([points[labels == label].mean(axis=0) for label in (0, 2, 4)])
    precision = LedoitWolf(assume_centered=True).fit(points - means[labels // 2]).precision_
    for score, fit, distances in [
        (knn, fit_knn, cdist(queries, points)),
        (mahalanobis, fit_mahalanobis, cdist(queries, means, "mahalanobis", VI=precision)),
    ]:
        found = score({"features": tf.constant(new)}, **fit({"features": train}, labels))
        np.testing.assert_allclose(found, -distances.min(axis=1), rtol=2e-3)


def test_one_row_for_each_class_still_ranks_by_distance():
    train = np.eye(3, dtype=np.float32)
    scores = mahalanobis(
        {"features": tf.constant([[1, 0.1, 0], [1.0, 1, 0]])},
        **fit_mahalanobis({"features": train}, np.arange(3)),
    )
    assert 0 > scores[0] > scores[1] > -np.inf


@pytest.mark.parametrize(("rows", "width", "classes"), [(200, 12, 3), (30, 80, 2), (6, 80, 6)])
def test_react_is_the_energy_of_the_probes_own_layer_on_clipped_features(rows, width, classes):
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    train, new = (rng.normal(5, rng.uniform(0.2, 2, width), (n, width)).astype("f4") for n in (rows, 9))
    train[:, 0] = 0  # a dead feature
    weights, _ = classifier_weights(train, labels, balance=True)
    logits = (train @ weights[:-1] + weights[-1]).astype("f4")
    expected = logsumexp(
        new.clip(*np.percentile(train, [10, 90], axis=0)) @ weights[:-1] + weights[-1], axis=1
    )
    for shift in (0, logits[:, :1]):  # a binary classifier's first logit is always 0
        fitted = fit_react({"features": train, "logits": logits - shift}, labels)
        np.testing.assert_allclose(react({"features": tf.constant(new)}, **fitted), expected, atol=1e-3)
