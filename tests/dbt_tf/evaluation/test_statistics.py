import numpy as np
import pytest

from dbt_tf.evaluation.statistics import mean_of_folds, paired_gain, share


def test_wilsons_interval_for_81_of_263():
    score = share(np.arange(263) < 81)
    assert (score.value, *score.interval) == pytest.approx((0.3080, 0.2553, 0.3662), abs=1e-4)


def test_students_interval_for_ten_folds():
    margin = 2.262 * 0.1 / 3  # t at nine degrees of freedom, times the standard error
    assert mean_of_folds(np.array([0.7, 0.9] * 5), 100).interval == pytest.approx(
        (0.8 - margin, 0.8 + margin), abs=1e-4
    )


def test_ten_perfect_folds_leave_room_for_doubt():
    score = mean_of_folds(np.ones(10), 20)
    assert (score.value, *score.interval) == pytest.approx((1, 20 / (20 + 1.96**2), 1), abs=1e-4)


def test_a_paired_gain_has_a_wider_interval_if_it_all_comes_from_one_group():
    hits, others = np.arange(100) < 80, np.arange(100) < 60
    alone, spread, bunched = (
        paired_gain(hits, others, x) for x in (None, np.arange(100) % 5, np.arange(100) // 20)
    )
    assert (alone.value, alone.margin) == pytest.approx((0.2, 1.96 * (21 - 400 / 102) ** 0.5 / 102), abs=1e-4)
    assert spread == alone
    assert bunched.interval[0] < 0 < alone.interval[0]
