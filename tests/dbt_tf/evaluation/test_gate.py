import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from dbt_tf.evaluation.gate import enough_for, fpr_at_95_tpr, threshold
from dbt_tf.evaluation.statistics import auroc

SCORES = st.lists(st.integers(-9, 9), min_size=1, max_size=70).map(np.array)


@given(SCORES, SCORES)
def test_auroc_and_fpr_are_scikit_learns(real, outside):
    truth, scores = [1] * len(real) + [0] * len(outside), np.concatenate([real, outside])
    assert auroc(real, outside).value == pytest.approx(roc_auc_score(truth, scores))
    fpr, tpr, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert fpr_at_95_tpr(real, outside) == pytest.approx(fpr[tpr >= 0.95][0])


def test_the_interval_of_auroc_covers_the_truth_95_times_in_100():
    rng, truth = np.random.default_rng(0), 0.7602  # the normal distribution function at 1 / sqrt(2)
    intervals = [auroc(rng.normal(1, size=80), rng.normal(size=50)).interval for _ in range(400)]
    assert np.mean([low < truth < high for low, high in intervals]) == pytest.approx(0.95, abs=0.025)


def test_a_few_inputs_that_do_not_overlap_claim_no_certainty():
    area = auroc(np.array([3, 4, 5]), np.array([1, 2]))
    assert (area.value, area.interval) == (1, pytest.approx((0.025**0.5, 1)))  # two pairs, both won


@pytest.mark.parametrize(("count", "keep"), [(19, 0.95), (76, 0.95), (300, 0.99), (40, 0.5)])
def test_the_threshold_keeps_the_stated_share_of_new_inputs(count, keep):
    assert count >= enough_for(keep)
    kept = np.mean([1 - threshold(x, keep) for x in np.random.default_rng(0).random((3000, count))])
    assert keep - 0.003 < kept < keep + 1 / count
