import json
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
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
