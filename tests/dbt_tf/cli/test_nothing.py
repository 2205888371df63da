"""No gate accepts an input that is far emptier or larger than its training inputs, whatever its score."""

import keras
import numpy as np
import pytest
import soundfile
from made_up import face, save, voice, write_classes

import dbt_tf
from dbt_tf.deploy.exporting.formats import FORMATS

FLICKER = np.random.default_rng(0).integers(-1, 2, 24_000) / 32_768


def lenient(nothing):
    """Returns the options of a gate whose score accepts these inputs."""
    return {"calibration": nothing, "keep": 0.999, "gate_score": "softmax"}


@pytest.mark.parametrize("run", ["sound_run", "frozen_sound_run"])
def test_a_constant_or_a_flicker_is_no_sound(run, request, tmp_path):
    model, nothing = dbt_tf.load(request.getfixturevalue(run)), tmp_path / "nothing"
    nothing.mkdir()
    soundfile.write(nothing / "flicker.wav", FLICKER, 16_000)
    soundfile.write(nothing / "zeros.wav", 0 * FLICKER, 16_000)
    for rate in (8000, 16_000, 44_100):
        soundfile.write(nothing / f"constant{rate}.wav", np.full(rate, 0.5), rate)
    soundfile.write(tmp_path / "real.wav", voice(0, 50), 16_000)
    files = [nothing, tmp_path / "real.wav"]
    options = lenient(files)
    model.export(tmp_path / "model.onnx", **options)
    for rows in (model.predict(files, **options), dbt_tf.load(tmp_path / "model.onnx").predict(files)):
        assert [row["accepted"] for row in rows[:5]] == [False] * 5
    assert model.predict(files, **options)[5]["accepted"]


@pytest.mark.parametrize(("kind", "early_exit"), [("onnx", True), ("tflite", False)])
def test_a_flat_colour_is_no_image(frozen_photo_run, tmp_path, kind, early_exit):
    model = dbt_tf.load(frozen_photo_run)
    flat = [np.full((16, 16, 3), colour) for colour in (0, 255, (200, 30, 30))]
    images = np.uint8([*flat, flat[2] + np.indices((16, 16, 3))[0] % 2, face(0, 500), face(1, 500)])
    options = lenient(images) | {"early_exit": early_exit}
    path = model.export(tmp_path / f"model.{kind}", **options).path
    for accepted in (
        [row["accepted"] for row in model.predict(images, **options)],
        FORMATS[kind].open(path, "image")(images)["accepted"],
    ):
        assert not any(accepted[:4])
        assert any(accepted[4:])
    assert model.evaluate(outside=images[:4], **lenient(images))["outside/accepted"] == 0


@pytest.mark.parametrize(("blanks", "folder", "accepted"), [(1, "class0", False), (10, "blank", True)])
def test_only_a_class_of_blanks_lets_one_pass(dinov2, tmp_path, blanks, folder, accepted):
    write_classes(tmp_path / "data", [("train", 40)])
    for number in range(blanks):
        save(tmp_path / f"data/train/{folder}/blank{number}.png", np.full((16, 16, 3), 240 + number))
    model, blank = (
        dbt_tf.train(tmp_path / "data", tmp_path / "run", backbone=dinov2),
        np.full((16, 16, 3), 255),
    )
    images = np.uint8([blank])
    assert model.predict(images, **lenient(images))[0]["accepted"] == accepted


@pytest.mark.parametrize("gate_score", ["mahalanobis", "softmax", "energy"])
def test_rows_in_a_wrong_unit_are_refused(gate_score, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 6)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(2)])
    sets = {"train": (x[:300], y[:300]), "validation": (x[300:600], y[300:600])}
    dbt_tf.gate(model, **sets, gate_score=gate_score).save(tmp_path / "run")
    gated = dbt_tf.load(tmp_path / "run")
    shares = [np.mean([row["accepted"] for row in gated.predict(x[600:] * unit)]) for unit in (1, 1e4, 1e-4)]
    assert shares == [pytest.approx(0.95, abs=0.05), 0, 0]
