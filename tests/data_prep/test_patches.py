import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up import texture

from data_prep.mining.patches import Settings, background_squares, detection_squares

SETTINGS = Settings(size=32, min_side=10, per_photo=4, seed=0)
boxes = st.tuples(st.integers(-20, 80), st.integers(-20, 80), st.integers(1, 60)).map(
    lambda box: [box[0], box[1], box[0] + box[2], box[1] + box[2]]
)


def squares_of(photo, faces):
    return background_squares(photo, np.reshape(faces, (-1, 4)), SETTINGS, np.random.default_rng(0))


@given(st.integers(5, 90), st.integers(5, 90), st.lists(boxes, max_size=3))
def test_squares_lie_inside_the_photo_and_hold_no_pixel_of_a_face(height, width, faces):
    free = np.ones((height, width), bool)
    for left, top, right, bottom in np.maximum(faces, 0):
        free[top:bottom, left:right] = False
    squares = squares_of(texture(0, height, width), faces)
    assert bool(squares) == (min(height, width) >= 10) or faces
    for left, top, side in squares:
        assert min(left, top, side - 10) >= 0
        assert free[top : top + side, left : left + side].sum() == side**2


def test_the_narrow_margin_of_a_tight_crop_is_found():
    squares = squares_of(texture(0, 112, 112), [[12, -5, 110, 120]])
    assert len(squares) == 4
    assert all(left + side <= 12 for left, _, side in squares)


def test_squares_that_need_no_enlarging_are_preferred():
    assert min(side for *_, side in squares_of(texture(0, 200, 200), [[0, 0, 100, 100]])) >= 32


def test_a_blank_photo_gives_nothing():
    assert squares_of(np.full((90, 90, 3), 200, np.uint8), []) == []


def test_a_detection_that_reaches_outside_is_moved_inside():
    detections = np.array([[-5, 30, 15, 60], [20, 20, 24, 24]])
    assert detection_squares(texture(0, 50, 80), detections, SETTINGS) == [(0, 20, 30)]
