import numpy as np
import pytest
from made_up import texture
from mtcnn import MTCNN
from mtcnn.stages import StageONet, StagePNet, StageRNet

from dbt_tf.data.folders import ImageFolder
from dbt_tf.faces import mtcnn
from dbt_tf.faces.mtcnn_finder import FaceFinder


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


@pytest.mark.parametrize(("stage", "side"), [(StagePNet, 31), (StageRNet, 24), (StageONet, 48)])
def test_the_rearranged_networks_give_what_the_packages_give(stage, side):
    pixels = np.stack([texture(seed, side, side) for seed in range(4)]).astype(np.float32)
    *others, classes = stage().model((pixels - 127.5) / 128)
    ours = mtcnn.load(stage.__name__[-4:].lower())(pixels)
    np.testing.assert_allclose(ours, np.concatenate([*others, classes[..., 1:]], axis=-1), atol=1e-4)


def test_the_packages_faces_are_found_with_its_landmarks(samples):
    photos = list(ImageFolder(samples / "lfw_photos" / "images").load(range(0, 1000, 40), 250))
    options = {"output_type": "numpy", "box_format": "xyxy", "fit_to_image": False}
    table, finder = MTCNN().detect_faces(photos, **options), FaceFinder()
    assert len(table) > len(photos)  # some are bystanders
    centres = (table[:, 1:3] + table[:, 3:5]) / 2
    found = finder.sure(photos)
    ours = [
        next((face.landmarks for face in found[int(row[0])] if face.holds(centre)), None)
        for row, centre in zip(table, centres, strict=True)
    ]
    errors = [
        np.abs(x.T.ravel() - row[6:]).mean() for x, row in zip(ours, table, strict=True) if x is not None
    ]
    assert len(errors) >= len(table) - 1
    assert np.median(errors) < 1.5
