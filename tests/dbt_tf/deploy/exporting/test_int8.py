import numpy as np
import pytest

from dbt_tf.deploy.exporting.int8 import moved

STOPPED = np.finfo(np.float32).min


@pytest.mark.parametrize(("threshold", "expected"), [(-9, -11), (-8, -10), (-7.9, -9.875), (-4, -5), (0, -1)])
def test_a_threshold_keeps_its_place_between_the_scores(threshold, expected):
    before, after = np.float32([-4, STOPPED, -8, -2]), np.float32([-5, STOPPED, -10, -3])
    assert moved(threshold, before, after) == pytest.approx(expected)


def test_as_many_are_accepted_when_rounding_stops_another_input_early():
    after = np.float32([-5, STOPPED, -3, -9])
    assert np.sum(after >= moved(-5, np.float32([-4, -9, -2, -6]), after)) == 2


def test_it_stays_where_every_input_is_stopped():
    assert moved(-5, np.float32([-4]), np.float32([STOPPED])) == -5
