import os
import pickle

import numpy as np
import pytest
from made_up import EACH, encoded, texture

from dbt_tf.data.examples import Labelled
from dbt_tf.data.formats import pairs as pairs_module
from dbt_tf.data.formats.pairs import read_bin
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.faces.pairs import draw_pairs
from dbt_tf.utils.errors import InputError

IMAGES = [encoded(texture(n), "JPEG" if n % 3 else "PNG") for n in range(24)]
SAME = [n % 3 == 0 for n in range(12)]


def read(tmp_path, content, protocol=4):
    (tmp_path / "lfw.bin").write_bytes(pickle.dumps(content, protocol))
    return read_bin(tmp_path / "lfw.bin")


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "content",
    [
        pytest.param((IMAGES, SAME), id="bytes"),
        pytest.param(
            ([np.frombuffer(x, np.uint8)[:, None].copy() for x in IMAGES], np.array(SAME)), id="arrays"
        ),
        pytest.param([IMAGES, list(np.array(SAME))], id="NumPy booleans"),
    ],
)
def test_every_packers_variant(tmp_path, content, protocol):
    found = read(tmp_path, content, protocol)
    assert [found.images.read(index) for index in found.pairs.ravel()] == IMAGES
    assert found.same.tolist() == SAME


def test_the_text_protocol_of_python_2(tmp_path):
    images = "".join(f"S{repr(image)[1:]}\n" for image in IMAGES)
    same = "".join(f"I0{flag:d}\n" for flag in SAME)
    (tmp_path / "lfw.bin").write_bytes(f"(({images}l({same}lt.".encode())
    found = read_bin(tmp_path / "lfw.bin")
    assert [found.images.read(index) for index in found.pairs.ravel()] == IMAGES
    assert found.same.tolist() == SAME


def test_a_repeated_image_is_held_once(tmp_path):
    found = read(tmp_path, (IMAGES[:3] * 8, SAME))
    assert len(found.images) == 3
    assert [found.images.read(index) for index in found.pairs.ravel()] == IMAGES[:3] * 8


def test_a_pickle_that_names_a_function_is_refused_and_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"lfw\.bin.*names \w+\.mkdir"):
        read(tmp_path, ([MakesAFolder()], SAME))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((IMAGES[:-1], SAME), "23 images for 12 pairs"),
        ((IMAGES[:4], SAME[:2]), "at least 10 pairs"),
        (([*IMAGES[:-1], b"junk"], SAME), "image 23: not a readable image"),
        ((IMAGES, [2] * 12), "other values than true and false"),
        ((np.array(IMAGES, object), SAME), "array of another type"),
        ({"weights": 1}, "not a verification file"),
    ],
)
def test_wrong_content_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_truncated_or_oversized_file_is_named(tmp_path, monkeypatch):
    (path := tmp_path / "lfw.bin").write_bytes(pickle.dumps((IMAGES, SAME))[:-100])
    with pytest.raises(InputError, match=r"lfw\.bin.*but only \d+ remain"):
        read_bin(path)
    monkeypatch.setattr(pairs_module, "MAX_BIN_BYTES", 10)
    with pytest.raises(InputError, match="the limit"):
        read_bin(path)


def test_drawn_pairs_are_balanced_in_each_fold_and_labelled_truly(faces):
    pack = Pack(faces / "train.rec")
    drawn = draw_pairs(Labelled.numbered(pack, pack.labels))
    first, second = drawn.images.indices[drawn.pairs].T
    assert (first != second).all()
    np.testing.assert_array_equal(drawn.same, first // EACH == second // EACH)
    np.testing.assert_array_equal(drawn.same.reshape(10, -1).mean(axis=1), 0.5)


def test_a_file_from_python_2(samples):
    lfw = read_bin(samples / "faces_small" / "lfw.bin")
    assert lfw.same.tolist() == ([True] * 120 + [False] * 120) * 10
    assert lfw.images.decode(lfw.pairs[-1, 1]).shape == (112, 112, 3)
