import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold

from dbt_tf.data.formats.pairs import read_bin
from dbt_tf.evaluation.embeddings import fold_accuracies, pair_distances


def test_distances_are_squared_and_ignore_length():
    embeddings = np.array([[2.0, 0], [0, 5], [-1, 0], [1, 3**0.5]])
    pairs = np.array([[0, 0], [0, 3], [0, 1], [0, 2]])
    np.testing.assert_allclose(pair_distances(embeddings, pairs), [0, 1, 2, 4])


@given(count=st.integers(10, 45), seed=st.integers(0, 99))
def test_folds_agree_with_the_protocol_spelt_out(count, seed):
    rng = np.random.default_rng(seed)
    same = rng.random(count) < 0.5
    distances = (rng.uniform(1, 3, count) - same).round(1)  # many ties, and values on a threshold
    expected = []
    for train, test in KFold(10).split(same):
        best = max(np.arange(0, 4, 0.01), key=lambda t, rows=train: sum((distances[rows] < t) == same[rows]))
        expected.append(accuracy_score(same[test], distances[test] < best))
    np.testing.assert_allclose(fold_accuracies(distances, same), expected)


def test_a_fold_has_no_say_in_its_own_threshold():
    distances = np.array([2.0, 3.0] + [0.5, 1.0] * 9)
    assert fold_accuracies(distances, np.array([True, False] * 10)).tolist() == [0.5] + [1] * 9


def test_raw_pixels_score_a_little_above_chance_on_real_pairs(samples):
    lfw = read_bin(samples / "faces_small" / "lfw.bin")
    pixels = lfw.images.load(range(len(lfw.images)), 28) - 127.5
    embeddings = (pixels + pixels[:, :, ::-1]).reshape(len(pixels), -1)
    accuracy = fold_accuracies(pair_distances(embeddings, lfw.pairs), lfw.same).mean()
    assert accuracy == pytest.approx(0.648, abs=0.02)
