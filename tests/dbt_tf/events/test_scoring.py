import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dbt_tf.evaluation.statistics import Score
from dbt_tf.events.scoring import Seconds, match_events, match_times, rate, share_of_time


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


def test_an_endless_row_finds_every_event_but_marks_all_the_gaps():
    case = [(1, 2), (5, 6)], ["owl", "owl"], [(0, 10)], ["owl"]
    found, is_false_alarm = match_events(*case)
    assert found.all()
    assert not is_false_alarm.any()
    assert match_times(*case, length=10) == Seconds(labelled=2, marked=10, right=2, gaps=8, gaps_marked=8)


SPANS = st.lists(st.tuples(st.integers(0, 19), st.integers(1, 8), st.integers(0, 1)), max_size=5)


@given(SPANS, SPANS, SPANS)
def test_the_times_are_those_of_a_count_second_by_second(stretches, rows, unscored):
    def spans(items):
        return [(start, start + length) for start, length, _ in items]

    def labels(items):
        return [label for *_, label in items]

    def at(items, second):
        return {label for start, length, label in items if start <= second < start + length}

    each = [(at(stretches, t), at(rows, t)) for t in range(20) if at(stretches, t) or not at(unscored, t)]
    counts = [
        [bool(true), bool(said), bool(true & said), not true, bool(said) and not true] for true, said in each
    ]
    found = match_times(spans(stretches), labels(stretches), spans(rows), labels(rows), 20, spans(unscored))
    assert list(found) == np.reshape(counts, (-1, 5)).sum(axis=0).tolist()


def test_a_share_of_time_has_students_interval_over_the_recordings():
    parts = np.array([40, 50, 45, 55])
    expected = stats.ttest_1samp(parts / 100, 0).confidence_interval()
    assert share_of_time(parts, [100] * 4).interval == pytest.approx(expected)
    assert share_of_time([1, 30], [10, 90]).value == 0.31
    assert share_of_time([3], [10]) == Score(0.3)
