"""The face experiments, starting from a trained network."""

import shutil
from dataclasses import replace

import keras
import numpy as np
import onnx
import pytest
from made_up import EACH, TINY, save
from onnx_faces import SFACE, like_mxnet, run_onnx
from tasks import task_of

import dbt_tf
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.faces.people import list_people
from dbt_tf.training import assembly
from dbt_tf.utils.errors import InputError
from experiments.face_ms1mv2 import EXPERIMENT, PAPER, SMALL


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def train(data, noise, out, settings):
    EXPERIMENT.main(f"--data {data} --noise {noise} --out {out} --preset small --set {settings}".split())


@pytest.fixture
def network(tmp_path):
    onnx.save(like_mxnet(side=16), path := tmp_path / "Network.onnx")
    return path


def test_only_a_trained_backbone_changes_a_presets_defaults():
    def resolved(preset, text):
        return preset.resolve(preset.parse(text.split()))

    assert resolved(PAPER, "backbone=IResNet100") == PAPER
    warm = resolved(SMALL, "backbone=My/Net.onnx")
    assert (warm.backbone, warm.image_size, warm.learning_rate) == ("My/Net.onnx", 112, 1e-5)
    assert resolved(PAPER, "backbone=SFace learning_rate=0.5").learning_rate == 0.5
    for text in ("pixels=0..1", "backbone=sface embedding_size=64", "backbone=sface centre=unit"):
        with pytest.raises(InputError, match="would have no effect"):
            resolved(SMALL, text)
    with pytest.raises(InputError, match=r"pixels=1\.\.0: expected"):
        resolved(SMALL, "backbone=sface pixels=1..0")


@pytest.mark.parametrize(
    "changes", [{}, {"class_loss": "crossentropy"}, {"method": "dbt+background-class"}], ids=str
)
def test_the_class_matrix_starts_from_the_class_means(faces, noise, network, changes):
    task = task_of(replace(TINY, backbone=str(network), **changes), faces, noise)
    model, rows = assembly.build_model(task), task.data.train.rows
    task.before_first_step(model)
    embeddings = unit(run_onnx(network, rows.load(range(len(rows)), 16)))
    kernel = model.classifier.get_weights()[0]
    found = kernel.T if "class_loss" in changes else kernel[:14]
    np.testing.assert_allclose(found, unit(embeddings.reshape(14, EACH, -1).mean(1)), atol=1e-4)


def test_a_mean_takes_few_images_of_a_large_class(faces, noise, network, monkeypatch):
    monkeypatch.setattr("dbt_tf.faces.task._IMAGES_PER_MEAN", 1)
    task = task_of(replace(TINY, backbone=str(network)), faces, noise)
    pixels = task.data.train.rows.load(range(14 * EACH), 16).reshape(14, EACH, -1)
    cosines = np.einsum("cd,cid->ci", task.class_means(keras.layers.Flatten()), unit(pixels))
    np.testing.assert_allclose(cosines.max(axis=1), 1, atol=1e-5)


def test_the_head_learns_at_its_own_rate_and_batch_norms_stay(faces, noise, network):
    recipe = TINY.changed({"backbone": str(network), "image_size": 16})
    model = assembly.build_model(task_of(recipe, faces, noise))
    assert not any("batchnormalization" in weight.path for weight in model.trainable_weights)
    weights = [model.backbone.trainable_weights[0], model.detector.trainable_weights[0]]
    before = [weight.numpy() for weight in weights]
    model.optimizer.apply([keras.ops.ones_like(weight) for weight in weights], weights)
    steps = [np.mean(old - weight.numpy()) for old, weight in zip(before, weights, strict=True)]
    np.testing.assert_allclose(steps, [1e-5, 1e-3], rtol=0.01)  # Adam's first step is its rate


def test_a_wrong_size_a_missing_file_and_raw_photos_are_refused(faces, noise, network, tmp_path, capsys):
    for person, shot in np.ndindex(13, 2):
        save(tmp_path / f"photos/{person}/{shot}.png", np.zeros((30, 40, 3)))
    for data, backbone, message in [
        (faces, network, "Add --set image_size=16"),
        (faces, "Gone.onnx", "backbone=Gone.onnx: no such file"),
        (tmp_path / "photos", "iresnet_small", "python -m data_prep.align"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            train(data, noise, tmp_path / "run", f"backbone={backbone}")
        assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_run_resumes_with_its_own_file_only_and_ships_without_it(faces, noise, network, tmp_path, capsys):
    def train_to(steps, out):
        settings = f"backbone={network} image_size=16 split=1 batch_size=8 decay_at= warmup_steps=0"
        train(faces, noise, tmp_path / out, f"{settings} precision=mixed_float16 steps={steps}")

    for steps, out in [(2, "resumed"), (4, "resumed"), (4, "straight")]:
        train_to(steps, out)
    onnx.save(like_mxnet(side=16), network, save_as_external_data=True)
    with pytest.raises(SystemExit, match="2"):
        train_to(6, "resumed")
    assert "trained on other --backbone" in capsys.readouterr().err

    network.unlink()
    saved = [np.load(tmp_path / out / "checkpoints/step-0000000004.npz") for out in ("resumed", "straight")]
    np.testing.assert_array_equal(*(arrays["classifier/0"] for arrays in saved))
    dbt_tf.load(tmp_path / "resumed").export(tmp_path / "exported.onnx")  # which checks what it wrote


@pytest.mark.slow
def test_a_warm_start_keeps_what_sface_knows(samples, noise, tmp_path):
    people = list_people(samples / "faces_small").train
    for person in range(16):
        for shot, face in enumerate(people.rows.load(np.flatnonzero(people.labels == person)[:2], 112)):
            save(tmp_path / f"people/{person}/{shot}.png", face)
    network = shutil.copy(samples / SFACE, tmp_path)
    settings = f"backbone={network} steps=10 batch_size=4 validation_share=0 decay_at="
    train(tmp_path / "people", noise, tmp_path / "run", settings)

    strangers = Pack(samples / "faces_small/train.rec").load(range(1000, 3400, 300), 112)
    after = keras.saving.load_model(tmp_path / "run/inference.keras")(np.float32(strangers))
    cosines = np.sum(unit(np.asarray(after)) * unit(run_onnx(network, strangers)), axis=1)
    assert 0.99 < cosines.min() < 0.99999
    with np.load(tmp_path / "run/checkpoints/step-0000000010.npz") as arrays:
        np.testing.assert_allclose(np.linalg.norm(arrays["classifier/0"], axis=1), 1, atol=0.01)
