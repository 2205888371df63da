import json
import subprocess
import sys
import zipfile

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from networks import assert_same_weights, backbone, compiled, cross_entropy, rows

import dbt_tf

X, Y = rows([0, -1, 3, 1, -1, 2])


def in_new_process(folder, code):
    np.savez(folder / "batch.npz", x=X, y=Y)
    script = f"import numpy as np; x, y = np.load('batch.npz').values()\n{code}"
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_saved_model_trains_on_in_a_new_process_as_if_unbroken(tmp_path):
    plain = dbt_tf.DBTModel(backbone(True, True), split=2, classification_weight=0.5)
    face = dbt_tf.DBTModel(
        backbone(True, True),
        split="second",
        classifier=dbt_tf.heads.CosineClassifier(5),
        detection_loss=dbt_tf.losses.Hyperspherical(scale=3, m2=0.2),
        background_class=True,
    )
    models = {"plain": (plain, cross_entropy()), "face": (face, dbt_tf.losses.CombinedMargin(8, m3=0.1))}
    for name, (model, loss) in models.items():
        model.compile(optimizer=keras.optimizers.SGD(0.01, momentum=0.9), loss=loss, metrics=["accuracy"])
        model.train_on_batch(X, Y)
        model.save(tmp_path / f"{name}.keras")
        model.train_on_batch(X, Y)

    in_new_process(
        tmp_path,
        """
import dbt_tf
import keras
for name in ("face", "plain"):
    model = keras.saving.load_model(f"{name}.keras")
    model.train_on_batch(x, y)
    model.save(f"{name}.keras")
""",
    )
    for name, (model, _) in models.items():
        assert_same_weights(keras.saving.load_model(tmp_path / f"{name}.keras"), model)


@pytest.mark.parametrize("split", [1, 2])
def test_a_sequential_backbone_loads_and_exports(tmp_path, split):
    base = keras.Sequential([keras.layers.Conv2D(2, 3), keras.layers.Conv2D(2, 3), keras.layers.Flatten()])
    model = compiled(
        dbt_tf.DBTModel(keras.Sequential([keras.Input(X.shape[1:]), base, keras.layers.Dense(4)]), split)
    )
    model.train_on_batch(X, Y)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(X, Y)
    assert_same_weights(loaded, model)
    loaded.export(tmp_path / "exported", verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    np.testing.assert_allclose(exported.serve(X), model(X), rtol=1e-5, atol=1e-5)


def run_onnx(path, x):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def run_litert(path, x):
    runner = Interpreter(str(path)).get_signature_runner()
    (name,) = runner.get_input_details()
    (outputs,) = runner(**{name: x}).values()
    return outputs


def run_saved_model(path, x):
    loaded = tf.saved_model.load(path)  # owns the variables, so it must outlive the call
    return loaded.serve(x)


def functional():
    return backbone(pef_norm=True, ddf_norm=True)


def sequential():
    early = [keras.layers.Conv2D(2, 3), keras.layers.BatchNormalization(), keras.layers.Conv2D(2, 3)]
    late = [keras.layers.Flatten(), keras.layers.Dropout(0.5), keras.layers.Dense(4)]
    return keras.Sequential([keras.Input(X.shape[1:]), *early, *late])


@pytest.mark.parametrize("make_backbone", [functional, sequential])
def test_a_fitted_model_exports_for_any_batch_size_and_still_saves(tmp_path, make_backbone):
    model = compiled(dbt_tf.DBTModel(make_backbone(), split=2))
    model.fit(X, Y, verbose=0)
    config = model.get_config()
    # ONNX goes first: it fails for a backbone that was never called, and the other exports would call it.
    runners = {
        ("onnx", "model.onnx"): run_onnx,
        ("litert", "model.tflite"): run_litert,
        ("tf_saved_model", "model"): run_saved_model,
    }
    for (format, name), run in runners.items():
        model.export(tmp_path / name, format=format, verbose=False)
        for x in (X[:1], X):
            np.testing.assert_allclose(run(tmp_path / name, x), model(x), rtol=1e-4, atol=1e-4, err_msg=name)
    assert model.get_config() == config


@pytest.mark.parametrize("option", ["gate", "early_exit", "int8"])
def test_export_refuses_the_options_of_a_gate_and_says_where_they_belong(tmp_path, option):
    with pytest.raises(ValueError, match=rf"takes no `{option}`.*dbt_tf\.gate\(model, train=.*\)\.export"):
        dbt_tf.DBTModel(backbone(), split=2).export(tmp_path / "model", **{option: True})
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_inference_models_load_without_dbt_tf(tmp_path):
    expected = {}
    for name, options in {"resnet8": {"classes": 4}, "iresnet_small": {}}.items():
        model = dbt_tf.DBTModel(dbt_tf.backbones.build(name, X.shape[1:], **options))
        model.inference_model().save(tmp_path / f"{name}.keras")
        expected[name] = model(X)
    in_new_process(
        tmp_path,
        """
import sys
sys.modules["dbt_tf"] = None
import keras
np.savez("outputs.npz", **{n: keras.saving.load_model(f"{n}.keras")(x) for n in ("resnet8", "iresnet_small")})
""",
    )
    for name, outputs in np.load(tmp_path / "outputs.npz").items():
        np.testing.assert_allclose(outputs, expected.pop(name), atol=1e-5)
    assert not expected


@pytest.mark.parametrize("loss", ["binary_crossentropy", "hyperspherical"])
def test_the_detector_saves_without_the_ddf(tmp_path, loss):
    detector = dbt_tf.DBTModel(backbone(), split=2, detection_loss=loss).detector_model()
    detector.save(tmp_path / "detector.keras")
    loaded = keras.saving.load_model(tmp_path / "detector.keras")
    np.testing.assert_allclose(loaded(X), detector(X), atol=1e-6)
    assert {"first", "second", "third", "logits"} & {x.name for x in loaded.layers} == {"first", "second"}


def test_a_newer_format_is_refused(tmp_path):
    dbt_tf.DBTModel(backbone(), split=2).save(tmp_path / "model.keras")
    config = json.loads(zipfile.ZipFile(tmp_path / "model.keras").read("config.json"))["config"]
    with pytest.raises(ValueError, match="format 2"):
        dbt_tf.DBTModel.from_config({**config, "format": config["format"] + 1})
