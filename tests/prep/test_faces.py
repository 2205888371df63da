import numpy as np
from made_up import texture

from data_prep.faces import FaceFinder
from dbt_tf.data.folders import ImageFolder


def test_photos_without_a_face_give_no_boxes_however_small():
    photos = [np.zeros((40, 70, 3), np.uint8), texture(0, 1, 1), np.zeros((9, 300, 3), np.uint8)]
    assert [faces.sure.shape for faces in FaceFinder()(photos)] == [(0, 4)] * 3


def test_boxes_hold_the_published_landmarks_in_photos_of_mixed_sizes(samples):
    folder = ImageFolder(samples / "lfw_photos" / "images")
    lines = (samples / "lfw_photos" / "landmarks.txt").read_text().splitlines()
    landmarks = {name: np.array(numbers, float).reshape(5, 2) for name, *numbers in map(str.split, lines)}
    chosen = range(0, 1000, 50)
    photos = [folder.decode(index)[:, : 250 - index % 60] for index in chosen]
    for index, (_, boxes) in zip(chosen, FaceFinder()(photos), strict=True):
        points = landmarks[folder.paths[index]]
        assert any((points >= box[:2]).all() and (points <= box[2:4]).all() for box in boxes), folder.paths[
            index
        ]
