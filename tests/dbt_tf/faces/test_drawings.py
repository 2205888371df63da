import numpy as np

from dbt_tf.faces.drawings import place_for

FACE = np.array([100, 100, 140, 140])


def test_a_name_goes_below_its_face_unless_another_face_or_the_edge_is_there():
    assert place_for(FACE, (60, 20), [FACE], (300, 300)).tolist() == [90, 140, 150, 160]
    below = np.array([80, 145, 160, 200])
    assert place_for(FACE, (60, 20), [FACE, below], (300, 300)).tolist() == [90, 80, 150, 100]
    assert place_for(FACE, (60, 20), [FACE], (145, 145)).tolist() == [85, 80, 145, 100]
