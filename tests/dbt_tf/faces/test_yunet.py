"""Both finders on real portraits, and YuNet in photos of any size."""

import numpy as np
import pytest

from benchmarks.bench import YUNET, read_photo, resized
from dbt_tf.faces.photos import finder_of


@pytest.fixture(scope="module")
def yunet(samples):
    return finder_of((samples / YUNET).read_bytes())


def turns_of(face):
    right, down = face.landmarks[3:].mean(axis=0) - face.landmarks[:2].mean(axis=0)
    return round(np.arctan2(right, down) / (np.pi / 2)) % 4


@pytest.mark.parametrize("name", ["yunet", "mtcnn"])
def test_an_upright_face_is_read_upright_and_a_turned_one_as_it_lies(samples, yunet, name):
    finder, person = yunet if name == "yunet" else finder_of(None), samples / "portraits/person_002"
    assert [turns_of(x) for x in finder(read_photo(person / "profile_01.jpg"))] == [0]
    photo = read_photo(person / "frontal_04.jpg")
    for turns in range(4):
        assert [turns_of(x) for x in finder(np.rot90(photo, turns))] == [turns]


@pytest.mark.parametrize("side", [64, 130, 400, 1300])
def test_a_face_of_any_size_is_found_once_where_tiles_meet(samples, yunet, side):
    photo, start = np.full((1400, 1400, 3), 128, np.uint8), 700 - side // 2
    portrait = read_photo(samples / "portraits/person_002/frontal_04.jpg")
    photo[start : start + side, start : start + side] = resized(portrait, side, side)
    (face,), (alone,) = yunet(photo), yunet(resized(portrait, 200, 200))
    assert (face.landmarks - start) / side == pytest.approx(alone.landmarks / 200, abs=0.08)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (31, 2000), (2000, 3)])
def test_a_narrow_image_has_no_face(yunet, shape):
    assert yunet(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)) == []


def test_a_large_face_is_found_where_the_tiles_of_a_strip_meet(samples, yunet):
    strip = np.full((300, 1280, 3), 128, np.uint8)
    strip[10:290, 500:780] = resized(read_photo(samples / "portraits/person_002/frontal_04.jpg"), 280, 280)
    assert len(yunet(strip)) == 1
