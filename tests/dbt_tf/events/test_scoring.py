import pytest

from dbt_tf.events.scoring import match_events, rate


def test_events_need_the_label_and_false_alarms_overlap_nothing():
    stretches, labels = [(1, 2), (3, 4), (5, 6), (6.5, 7), (9, 10)], ["owl", "owl", "fox", "fox", "owl"]
    rows, answers = [(0, 1.1), (3, 4), (5.9, 6.6), (8, 9), (20, 21)], ["owl", "fox", "fox", "owl", "owl"]
    found, is_false_alarm = match_events(stretches, labels, rows, answers)
    assert found.tolist() == [True, False, True, True, False]
    assert is_false_alarm.tolist() == [False, False, False, True, True]


def test_a_recording_may_have_no_row_or_no_stretch():
    assert [x.tolist() for x in match_events([(1, 2)], ["owl"], [], [])] == [[False], []]
    assert [x.tolist() for x in match_events([], [], [(1, 2)], ["owl"])] == [[], [True]]


def test_the_interval_of_a_rate_is_that_of_poisson_tables():
    none, ten = rate(0, hours=0.5), rate(10, hours=2)
    assert (none.value, *none.interval) == pytest.approx((0, 0, 2 * 3.689), abs=1e-3)
    assert (ten.value, *ten.interval) == pytest.approx((5, 4.795 / 2, 18.390 / 2), abs=1e-3)
