"""The head on places and its weighted mean, on tiny backbones with random weights."""

import json
import re
import shutil

import keras
import numpy as np
import pytest
import soundfile
from made_up import save, texture, voice
from PIL import Image

import dbt_tf
from dbt_tf.gating.places import PLACE_HEAD
from dbt_tf.training import weighted_features

PATCH = 42  # so an image of 168 pixels has 16


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def page(run):
    return (run / "report.html").read_text(encoding="utf-8")


def wall(seed, mark=None):
    """Patches of random greys. With a `mark`, the patch of the seed's number is red or blue."""
    pixels = texture([7, seed], 4, 4)[..., :1].repeat(PATCH, 0).repeat(PATCH, 1).repeat(3, 2)
    if mark is not None:
        row, column = divmod(seed % 16, 4)
        pixels[row * PATCH :][:PATCH, column * PATCH :][:, :PATCH] = [(220, 40, 40), (40, 40, 220)][mark]
    return pixels


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    root = tmp_path_factory.mktemp("walls")
    for seed in range(40):
        save(root / f"marks/{['red', 'blue'][seed % 2]}/{seed}.png", wall(seed, seed % 2))
        save(root / f"bare/{seed}.png", wall(100 + seed))
    return root


@pytest.fixture(scope="module")
def mark_run(walls, dinov2, tmp_path_factory):
    out = tmp_path_factory.mktemp("mark_run")
    dbt_tf.train(walls / "marks/red", out, backbone=dinov2, noise=walls / "bare")
    return out


def test_the_network_is_the_plain_one_with_each_moment_weighted_by_the_head(long_clip_run):
    network = keras.saving.load_model(long_clip_run / "inference.keras")
    names = ["place_weights", "place_scores", "block1"]
    taps = [*(network.get_layer(name).output for name in names), network.get_layer("class_logits").input]
    sound = np.float32([voice(1, 0)])
    amplitudes, scores, tokens, features = (x.numpy()[0] for x in keras.Model(network.input, taps)(sound))

    kernel, bias = network.get_layer(PLACE_HEAD).get_weights()
    votes = [
        np.convolve(x[:, 0], np.ones(5), "same") for x in (amplitudes * (tokens @ kernel + bias), amplitudes)
    ]
    loud = amplitudes[:, 0] > 0.1
    np.testing.assert_allclose(scores[loud, 0], (votes[0] / votes[1])[loud], atol=0.02)
    weights, width = amplitudes / (1 + np.exp(3 - scores)), tokens.shape[1]
    np.testing.assert_allclose(features[width:][:width], (tokens * weights).sum(0) / weights.sum(), atol=1e-3)


def test_sound_gets_generated_noise_with_no_flag_and_a_stored_run_keeps_its_mean(speakers, whisper, tmp_path):
    model = dbt_tf.train(speakers, tmp_path / "new", backbone=whisper)
    assert read(tmp_path / "new/head.json").items() >= {"on_places": True, "made_noise": True}.items()
    assert "Under equally loud generated noise" in page(tmp_path / "new")
    assert "no evidence for the paper" in page(tmp_path / "new")
    assert model.scores["weighted_mean/accuracy"] == model.scores["validation/top1_accuracy"]

    old = dbt_tf.train(speakers, tmp_path / "old", backbone=whisper, settings={"weighted_mean": False})
    assert old.scores["validation/top1_accuracy"] == model.scores["plain_mean/accuracy"]
    stored = read(path := tmp_path / "old/recipe.json")
    del stored["recipe"]["weighted_mean"], stored["recipe"]["one_class"]
    path.write_text(json.dumps(stored))
    assert dbt_tf.train(speakers, tmp_path / "old", backbone=whisper).predict(speakers) == old.predict(
        speakers
    )


def test_no_file_is_scored_by_a_head_that_has_learnt_it(speakers, whisper, tmp_path, monkeypatch):
    def heads_that_give_their_fold(plain, looking, split, real, noise):
        folds.extend(real.folds)
        return np.float32([[[0]] * 16 + [[10 * fold]] for fold in range(5)])

    folds = []
    monkeypatch.setattr(weighted_features, "fold_heads", heads_that_give_their_fold)
    dbt_tf.train(speakers, tmp_path, backbone=whisper)
    scores = read(tmp_path / "gate.json")["probes"]["real"]["detector"]
    assert scores == pytest.approx(10 * np.array(folds), abs=0.1)
    head = keras.saving.load_model(tmp_path / "inference.keras").get_layer(PLACE_HEAD)
    assert head.bias.numpy() == pytest.approx([20])


def test_images_keep_the_plain_mean_where_the_folds_show_no_gain(frozen_photo_run):
    assert not read(frozen_photo_run / "head.json")["on_places"]
    assert "That is no clear gain, so the run keeps the plain mean" in page(frozen_photo_run)
    with pytest.raises(ValueError, match=r"^--draw: needs"):
        dbt_tf.load(frozen_photo_run).predict(texture(0), draw=frozen_photo_run / "drawn")


def test_background_is_refused_with_no_flag_and_the_early_exit_changes_no_decision(mark_run):
    model = dbt_tf.load(mark_run)
    images = [wall(seed, mark) for mark in (0, None) for seed in range(200, 216)]
    plain, early = ([row["accepted"] for row in model.predict(images, early_exit=x)] for x in (False, True))
    assert plain == early
    assert (sum(plain[:16]) >= 14, sum(plain[16:])) == (True, 0)
    assert not any(row["accepted"] for row in model.predict(images[16:], keep=0.5))


def test_one_folder_is_one_class_whose_report_has_no_accuracy(mark_run, walls, tmp_path):
    run = shutil.copytree(mark_run, tmp_path / "run")
    model = dbt_tf.load(run)
    assert (model.class_names, model.scores["noise/accepted"]) == (["red"], 0)
    for seed in range(200, 210):
        save(tmp_path / f"red/{seed}.png", wall(seed, 0))
    scores = model.evaluate(labelled=tmp_path / "red", outside=walls / "marks/blue")
    assert [name for name in scores if name.startswith("labelled/")] == ["labelled/accepted"]
    assert scores["outside/accepted"] == 0  # the head may take a blue mark for real, but the gate does not
    assert "It finds one class, red" in page(run)
    assert not re.search(r"accuracy|softmax|>[^<]*\d\.\d{4}\b[^<]*</td>", page(run))
    with pytest.raises(ValueError, match="has only one"):
        model.predict(wall(0), gate_score="softmax")


def test_the_map_marks_the_subject_in_the_run_and_in_its_export(mark_run, tmp_path):
    model = dbt_tf.load(mark_run)
    save(tmp_path / "new.png", wall(214, 0))  # in the second row and the third column
    exported = dbt_tf.load(model.export(tmp_path / "model.onnx", early_exit=True).path)
    for name, predictor in (("run", model), ("onnx", exported)):
        predictor.predict(tmp_path / "new.png", draw=tmp_path / name)
        drawn, middles = np.array(Image.open(tmp_path / name / "new.png.jpg")), np.s_[21::PATCH, 21::PATCH, 2]
        blue_left = (drawn[middles] + 5.0) / (wall(214, 0)[middles] + 5.0)  # the tint has no blue
        assert blue_left[1, 2] < 0.65 < 0.85 < min(blue_left[2, 1], np.median(blue_left))


def test_a_gate_that_accepts_its_own_noise_says_so_first_and_is_not_to_be_shipped(
    dbt, walls, dinov2, tmp_path
):
    for seed in range(20):
        save(tmp_path / f"walls/{seed}.png", wall(300 + seed))
    flags = f"--backbone {dinov2} --noise {walls}/bare --out {tmp_path}/run"
    assert "The gate fails on the run's own held-out data" in dbt(f"train {tmp_path}/walls {flags}").err
    first_screen = page(tmp_path / "run").partition("<table>")[0]
    assert "but its gate fails on background</h2>" in first_screen
    assert "export it" not in first_screen


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "are in no subfolder"),
        (
            "--label-pattern (w)av",
            "has only the class 'w' to train on. Expected two classes or more, or background",
        ),
        ("--label-pattern (w)av --noise {hiss} --preset finetune", "One is enough for --preset pretrained"),
        ("--noise {hiss} --gate-score react", "needs classes, but the data has only one"),
        (
            "--noise {hiss} --set split=3 weighted_mean=true",
            "needs Whisper or DINOv2, with a split such as block1",
        ),
    ],
)
def test_what_one_class_cannot_do_is_refused(dbt, speakers, whisper, tmp_path, flags, message):
    (tmp_path / "hiss").mkdir()
    soundfile.write(tmp_path / "hiss/0.wav", np.random.default_rng(0).normal(0, 0.01, 64_000), 16_000)
    command = f"train {speakers}/s0 --backbone {whisper} --out {tmp_path}/run {flags}"
    assert message in dbt(command.format(hiss=tmp_path / "hiss"), fails=2).err


def test_a_head_that_leans_on_blur_still_refuses_background_in_evaluate(mark_run, tmp_path):
    run = shutil.copytree(mark_run, tmp_path / "run")
    (run / "head.json").write_text(json.dumps(read(run / "head.json") | {"leans_on": ["blurred_real"]}))
    scores = dbt_tf.load(run).evaluate(outside=[wall(seed) for seed in range(200, 216)])
    assert (scores["outside/accepted"], "outside/detector_auroc" in scores) == (0, False)
