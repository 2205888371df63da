"""Face networks by name, and the range of pixels that each is given."""

import keras
import numpy as np
import onnx
import pytest
from keras import layers
from local_hub import local_hub
from onnx_faces import SFACE, SIDE, from_torch, like_mxnet, run_onnx, without_scaling

from dbt_tf.backbones.from_onnx import from_onnx
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.faces.networks import face_network, find_pixels, network_digest, range_by_statistics
from dbt_tf.faces.sface import is_sface
from dbt_tf.utils.errors import InputError

CROPS = np.random.default_rng(0).integers(256, size=(2, SIDE, SIDE, 3), dtype=np.uint8)
REPO, FILE = "opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx"


@pytest.fixture(scope="module")
def real(samples):
    return Pack(samples / "faces_small/train.rec").load(range(0, 3400, 100), 112)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Model.onnx"


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(-1, 1, "-1..1"), (0, 1, "0..1"), (0, 255, "0..255"), (-2.1, 2.6, None)]
)
def test_two_faces_of_any_exposure_show_the_range_or_leave_it_open(samples, real, path, low, high, expected):
    network, two = from_onnx(without_scaling(samples / SFACE, path, low, high)), real[:2]
    for faces in (two, two * 0.4, two * 0.5 + 120, two.mean(3, keepdims=True).repeat(3, 3)):
        assert range_by_statistics(network, np.uint8(faces)) == expected


@pytest.mark.parametrize(("pixels", "scale", "offset"), [("-1..1", 1 / 127.5, -1), ("0..1", 1 / 255, 0)])
def test_a_folded_iresnet_gets_the_range_that_it_was_trained_on(real, path, capsys, pixels, scale, offset):
    small = real[:, 8:104:3, 8:104:3]
    from_torch(path, "iresnet", folded=True, pixels=small[2:] * scale + offset)
    network = face_network(str(path), real[:2], frozen=True)
    assert f"takes pixels={pixels}" in capsys.readouterr().err
    assert not any(isinstance(layer, keras.Model) for layer in network.layers)
    np.testing.assert_allclose(network(np.float32(small)), run_onnx(path, small * scale + offset), atol=1e-3)


def test_a_file_without_early_statistics_needs_the_users_answer(path):
    from_torch(path, "mobilefacenet", folded=True)
    with pytest.raises(InputError, match=r"Model.onnx: does not show .* --set pixels=-1\.\.1"):
        face_network(str(path), CROPS)
    found = face_network(str(path), CROPS, "-0.5..1.5")(np.float32(CROPS))
    np.testing.assert_allclose(found, run_onnx(path, CROPS / 127.5 - 0.5), atol=1e-3)
    with pytest.raises(InputError, match="pixels=wide: expected auto, or a range"):
        face_network(str(path), CROPS, "wide")


def test_a_file_that_scales_itself_is_not_scaled_twice(path):
    onnx.save(like_mxnet(), path)
    assert find_pixels(str(path), CROPS) == "0..255"
    with pytest.raises(InputError, match="scales its own input"):
        face_network(str(path), CROPS, "-1..1")


def test_a_keras_embedder_keeps_its_dense_layer_and_a_rescaling_alone_proves_nothing(tmp_path):
    def saved(name, *stack, shape=(None, None, 3)):
        keras.Sequential([keras.Input(shape), *stack]).save(tmp_path / name)
        return str(tmp_path / name)

    base = keras.Sequential([keras.Input((None, None, 3)), layers.Conv2D(4, 3)], trainable=False)
    top = base, layers.GlobalAveragePooling2D(), layers.Dense(5)
    own = saved("own.keras", layers.Rescaling(1 / 255), *top)
    network = face_network(own, CROPS)
    assert (network.input_shape, len(network.trainable_weights)) == ((None, SIDE, SIDE, 3), 4)
    np.testing.assert_allclose(network(np.float32(CROPS)), keras.saving.load_model(own)(np.float32(CROPS)))
    assert not face_network(own, CROPS, frozen=True).trainable_weights

    for name, message in {
        saved("unit.keras", layers.Rescaling(2.0, -1), *top): "does not show what range",
        saved("maps.keras", base): "Expected one embedding",
        saved("first.keras", layers.Flatten(), shape=(3, 8, 8)): r"Expected \(batch, height, width, 3\)",
        "gone.onnx": "no such file",
        "model.pth": "expected sface, an .onnx file or a .keras file",
    }.items():
        with pytest.raises(InputError, match=message):
            face_network(name, CROPS)


def test_the_digest_covers_weights_beside_the_file(path):
    onnx.save(like_mxnet(), path, save_as_external_data=True, location="weights.bin")
    before, weights = network_digest(str(path)), path.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[::-1])
    assert network_digest(str(path)) != before
    assert not is_sface(str(path))


def test_sface_comes_from_the_hub_at_its_revision(samples, real, tmp_path):
    copy = samples / SFACE
    with local_hub(tmp_path) as hub:
        assert is_sface(str(copy))
        assert network_digest("sface") == network_digest(str(copy))
        hub.add(REPO, FILE, copy.read_bytes())
        network = face_network("SFace", real, frozen=True)
    assert {revision for _, revision, _ in hub.requests} == {"3d7082438a6e4551e840c9b2bb60b71e8da4b524"}
    np.testing.assert_allclose(network(np.float32(real[:2])), run_onnx(copy, real[:2]), atol=1e-4)


def test_a_failed_or_altered_download_is_refused(tmp_path):
    with local_hub(tmp_path) as hub:
        with pytest.raises(InputError, match=r"HTTP 404.* give --backbone FILE"):
            face_network("sface", CROPS)
        hub.add(REPO, FILE, like_mxnet().SerializeToString())
        with pytest.raises(InputError, match="wrong checksum"):
            face_network("sface", CROPS)
