import numpy as np
from made_up import TEMPLATE, texture

from dbt_tf.faces.alignment import similarity, warp


def test_the_transform_is_the_least_squares_similarity():
    points = np.random.default_rng(0).uniform(0, 250, (5, 2))
    system = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(system, np.ravel(TEMPLATE))[0]
    np.testing.assert_allclose(similarity(points), [[a, -b, right], [b, a, down]])


def test_a_turned_face_comes_back_upright():
    upright = texture(0, 112, 112)
    turned = [(y + 5, 111 - x + 5) for x, y in TEMPLATE]
    photo = np.pad(np.rot90(upright), [(5, 5), (5, 5), (0, 0)])
    np.testing.assert_array_equal(warp(photo, np.array(turned)), upright)
