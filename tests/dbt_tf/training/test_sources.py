import inspect
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers
from made_up import texture

from dbt_tf.backbones.applications import application
from dbt_tf.backbones.keras_file import from_file, load
from dbt_tf.training.sources import find_source
from dbt_tf.utils.errors import InputError

PIXELS = texture(0, 32, 32)[None].astype(np.float32)


def saved(tmp_path, *stack, channels=3):
    model = keras.Sequential([keras.Input((32, 32, channels)), *stack])
    model.save(tmp_path / "model.keras")
    return model, str(tmp_path / "model.keras")


def test_letter_case_matters_only_between_two_networks_of_one_name():
    names = ["ResNet50", "resnet50", "RESNET8", "mobilenetv2", "keras.applications.ResNet50"]
    assert [find_source(name)[1] for name in names] == [
        "ResNet50",
        "resnet50",
        "resnet8",
        "MobileNetV2",
        "ResNet50",
    ]
    with pytest.raises(InputError, match=r"--backbone mobile: expected a \.keras file"):
        find_source("mobile")


def test_an_application_gets_the_files_weights_and_its_own_preprocessing(tmp_path):
    original = keras.applications.MobileNet((32, 32, 3), include_top=False, weights=None)
    original.save_weights(file := tmp_path / "Own.weights.h5")
    ours = application("MobileNet", (32, 32, 3), str(file))
    expected = original(PIXELS / 127.5 - 1).numpy()
    np.testing.assert_allclose(ours(PIXELS) / expected.max(), expected / expected.max(), atol=1e-4)


def test_efficientnet_scales_its_input_for_a_file_as_keras_does_for_its_download(tmp_path, monkeypatch):
    file, make = tmp_path / "b0.weights.h5", keras.applications.EfficientNetB0
    with monkeypatch.context() as patch:
        patch.setattr(inspect.getmodule(make).file_utils, "get_file", lambda *_, **__: file)
        patch.setattr(keras.Model, "load_weights", lambda *_: None)
        original = make(include_top=False, input_shape=(32, 32, 3))
    original.save_weights(file)
    ours = application("EfficientNetB0", (32, 32, 3), str(file)).layers[-1]
    expected, found = (keras.Model(x.input, x.get_layer("stem_conv").input)(PIXELS) for x in (original, ours))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_files_frozen_base_trains_and_that_is_noted(tmp_path):
    base = keras.Sequential([keras.Input((32, 32, 3)), layers.Conv2D(4, 3)])
    base.trainable = False
    _, path = saved(tmp_path, base, layers.Conv2D(4, 3))
    assert len(from_file(path, (32, 32, 3)).trainable_weights) == 4
    (note,) = find_source(path)[0].notes(SimpleNamespace(backbone=path, frozen=False))
    assert note.endswith("has 1 frozen layer(s). They train too.")


def test_weights_that_cannot_be_fetched_stop_the_run_with_the_way_out(monkeypatch):
    def fetch(*_, **__):
        raise Exception("URL fetch failure on the weights: None -- no network")

    monkeypatch.setattr(keras.applications, "MobileNet", fetch)
    with pytest.raises(InputError, match="weights=FILE, or train from scratch with --set weights=none"):
        application("MobileNet", (32, 32, 3), "default")


def test_a_file_keeps_its_weights_and_loses_its_last_dense_layer(tmp_path):
    features = [layers.Conv2D(4, 3), layers.GlobalMaxPooling2D(), layers.Dense(6)]
    _, path = saved(tmp_path, *features, layers.Dense(2), layers.Softmax(), channels=1)
    expected = keras.Sequential(features)(PIXELS.mean(axis=3, keepdims=True))
    np.testing.assert_allclose(from_file(path, (32, 32, 3))(PIXELS), expected, rtol=1e-4)
    with pytest.raises(InputError, match=r"takes inputs of shape \(32, 32, 1\)"):
        from_file(path, (16, 16, 3))


def test_a_file_with_code_in_it_is_refused(tmp_path):
    _, path = saved(tmp_path, layers.Lambda(lambda x: 2 * x))
    with pytest.raises(InputError, match="cannot be loaded with Keras's own layers alone"):
        load(path)
