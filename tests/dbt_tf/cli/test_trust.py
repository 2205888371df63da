"""Scores that would be wrong or flatter, unless the command looks closer."""

import json
import re
import shutil
from itertools import product

import keras
import numpy as np
import pytest
import soundfile
from leaks import files_that_hold
from made_up import face, save, texture, voice, write_classes, write_sounds
from PIL import Image
from scipy.signal import butter, sosfilt

import dbt_tf


def figure(name, out):
    return float(re.search(rf"{name} (\S+)", out)[1])


def test_other_sounds_of_the_same_names_and_lengths_get_their_own_scores(dbt, frozen_sound_run, tmp_path):
    run, areas = shutil.copytree(frozen_sound_run, tmp_path / "run"), []
    for name, speaker in (("strangers", 7), ("friends", 0)):
        write_sounds(tmp_path / name, {f"{take}.wav": speaker for take in range(12)})
        areas.append(figure("gate_auroc", dbt(f"evaluate {run} --outside {tmp_path / name}").out))
    assert areas[0] > areas[1] + 0.1


def test_a_run_does_not_resume_on_other_pixels_of_the_same_names_and_sizes(dbt, tmp_path):
    for label, shot in np.ndindex(2, 4):
        save(tmp_path / f"data/{label}/{shot}.bmp", face(label, shot))
        save(tmp_path / f"noise/{label}{shot}.bmp", texture([label, shot]))
    flags = f"train {tmp_path}/data --noise {tmp_path}/noise --out {tmp_path}/run --set steps=1 batch_size=2"
    dbt(flags)
    save(tmp_path / "noise/01.bmp", texture(99))
    assert "trained on other --noise" in dbt(flags, fails=2).err
    for shot in (0, 1):  # one of them is for training
        save(tmp_path / f"data/0/{shot}.bmp", face(0, 99 + shot))
    assert "trained on other data (as many examples, but their content" in dbt(flags, fails=2).err


def test_training_files_are_recognised_by_their_pixels(dbt, frozen_photo_run, photos, noise, tmp_path):
    run, mixed = (
        shutil.copytree(frozen_photo_run, tmp_path / "run"),
        shutil.copytree(photos / "val", tmp_path / "x"),
    )
    save(mixed / "class0/copy.bmp", face(0, 0))
    Image.open(photos / "train/class1/3.png").resize((64, 64), Image.NEAREST).save(
        mixed / "class0/larger.png"
    )
    out, err = dbt(f"evaluate {run} --labelled {mixed}")
    assert re.search(r"warning: .* 2 of 23 files, such as \S+copy.bmp, are training data .* left out", err)
    assert out.replace(str(mixed), "") == dbt(f"evaluate {run} --labelled {photos}/val").out
    assert "30 of 30 files" in dbt(f"evaluate {run} --labelled {photos}/train", 2).err
    assert "warning" not in dbt(f"evaluate {run} --labelled {photos}").err

    assert "and those are left out" in dbt(f"predict {run} {noise} --calibration {mixed}").err
    for flag in ("--calibration", "--inside"):
        assert "30 of 30 files" in dbt(f"evaluate {run} --outside {noise} {flag} {photos}/train", 2).err
    assert "40 of 40 files" in dbt(f"evaluate {run} --outside {noise}").err


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ("--set balance=false", 1 / 11),
        ("", 0.5),
        pytest.param(
            "--preset finetune --method baseline --set steps=40 batch_size=22",
            0.5,
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_a_rare_class_counts_as_much_as_a_common_one(dbt, dinov2, tmp_path, flags, share):
    """Both classes have the same two images, so a model can learn only how much each class counts."""
    for split, (label, count) in product(("train", "val"), [("common", 20), ("rare", 2)]):
        for shot in range(count):
            save(tmp_path / f"data/{split}/{label}/{shot}.png", face(shot % 2, int(split == "val")))
    out = dbt(f"train {tmp_path}/data --backbone {dinov2} --out {tmp_path}/run {flags}").out
    (row,) = json.loads(dbt(f"predict {tmp_path}/run {tmp_path}/data/train/rare/0.png --format json").out)
    assert row["confidence"] == pytest.approx(1 - share, abs=0.05)
    if share < 0.5:
        names = ("top1_accuracy", "balanced_accuracy", "recall/common", "recall/rare")
        assert [figure(name, out) for name in names] == [0.9091, 0.5, 1, 0]


@pytest.mark.slow
def test_a_gate_that_hears_only_bandwidth_is_shown_up(dbt, whisper, tmp_path):
    """The outside sounds are the run's own kind, with a hiss that 8 kHz cannot hold."""
    write_sounds(
        tmp_path / "data",
        {f"{'val' if n < 20 else 'train'}/s{n % 2}/{n}.wav": n % 2 for n in range(40)},
        seconds=0.6,
        rate=8000,
    )
    (tmp_path / "wide").mkdir()
    for take in range(10):
        low = np.fft.irfft(np.fft.rfft(voice(take % 2, 200 + take, 0.6, 8000)), 9600) * 2
        high = sosfilt(
            butter(20, 5000, "high", fs=16_000, output="sos"),
            np.random.default_rng(take).normal(0, 0.05, 9600),
        )
        soundfile.write(tmp_path / f"wide/{take}.wav", low + high, 16_000)
    out, err = dbt(
        f"train {tmp_path}/data --backbone {whisper} --outside {tmp_path}/wide --out {tmp_path}/run"
    )
    assert figure("outside/gate_auroc", out) > figure("matched_gate_auroc", out) + 0.05
    assert (
        "typically 0.6 s long with pitches up to 8 kHz, and the run's own 0.6 s long with pitches up to "
        "4 kHz. The gate relies on that"
    ) in err
    assert "The gate relies on that" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_what_is_read_as_labelled_data_is_read_as_noise(dbt, tmp_path):
    write_classes(tmp_path / "data", [("train", 4)])
    for number, ending in enumerate(["gif", "heic", "avif", "jfif"]):
        save(tmp_path / f"noise/{number}.{ending}", texture(number))
    out = dbt(f"train {tmp_path}/data --noise {tmp_path}/noise --dry-run --set batch_size=2").out
    assert json.loads(out)["noise_examples"] == 4


def test_arrays_get_their_own_scores_from_a_stored_run(frozen_photo_run, tmp_path):
    model = dbt_tf.load(shutil.copytree(frozen_photo_run, tmp_path / "run"))
    labels = ["class0", "class1"] * 3
    images = np.uint8([face(number % 2, 500 + number) for number in range(6)])
    right, wrong = (model.evaluate(labelled=(x, labels)) for x in (images, images[::-1]))
    assert (right["labelled/top1_accuracy"], wrong["labelled/top1_accuracy"]) == (1, 0)
    strange = np.uint8([face(70 + number, 0) for number in range(6)])
    alike, unlike = (model.evaluate(outside=x)["outside/gate_auroc"] for x in (images, strange))
    assert unlike > alike + 0.2


def test_training_sounds_are_recognised_in_a_lossy_format(dbt, frozen_sound_run, speakers, tmp_path):
    for path in speakers.glob("*/*.wav"):
        (folder := tmp_path / "again" / path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{path.stem}.ogg", *soundfile.read(path))
    assert "18 of 18 files" in dbt(f"evaluate {frozen_sound_run} --labelled {tmp_path}/again", 2).err


@pytest.mark.parametrize("name", ["{light}_{place}", "{place}_{light}"])
def test_of_two_kinds_of_group_in_the_names_the_harder_one_counts(dbt, dinov2, tmp_path, name):
    """Each place has its own look for each class, so only the light can be held out at no cost."""
    places, lights = ["attic", "barn", "cellar", "dock"], ["dim", "plain", "bright"]
    for label, place, light in np.ndindex(3, 4, 3):
        stem = name.format(light=lights[light], place=places[place])
        save(tmp_path / f"data/class{label}/{stem}.png", face(10 * place + label, light))
    command = f"train {tmp_path}/data --backbone {dinov2} --out {tmp_path}"
    out, err = dbt(f"{command}/found")
    assert re.search(r"Found 4 groups .* attic.* also hold bright, dim", err)
    by_place, by_light = (
        figure("top1_accuracy", dbt(f"{command}/{x[0]} --group ({'|'.join(x)})").out)
        for x in (places, lights)
    )
    assert figure("top1_accuracy", out) == by_place < by_light - 0.3


def test_a_shared_run_holds_no_absolute_path(dbt, frozen_photo_run, photos, tmp_path_factory, tmp_path):
    dbt_tf.load(frozen_photo_run).save(run := tmp_path / "run")
    shutil.copytree(photos / "val", tmp_path / "new")
    shutil.copy(photos / "train/class0/0.png", tmp_path / "new/class0/copy.png")
    dbt(f"evaluate {run} --labelled {tmp_path}/new --outside {tmp_path}/new")
    assert files_that_hold(run, str(tmp_path_factory.getbasetemp())) == []


def test_a_run_knows_its_backbone_by_name_and_content(dbt, frozen_photo_run, photos, noise, dinov2, tmp_path):
    run = shutil.copytree(frozen_photo_run, tmp_path / "run")
    command = f"train {photos} --noise {noise} --out {run} --backbone {tmp_path / dinov2.name}"
    config = shutil.copytree(dinov2, tmp_path / dinov2.name) / "config.json"
    dbt(command)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"layer_norm_eps": 0.1}))
    assert "other --backbone weights" in dbt(command, fails=2).err


@pytest.mark.parametrize("family", ["mobilenet_v2", "resnet50", "densenet", None])
def test_a_backbone_with_its_own_preprocessing_gets_the_pixels_as_they_are(dbt, photos, tmp_path, family):
    pixels = keras.Input((16, 16, 3))
    scaled = getattr(keras.applications, family).preprocess_input(pixels) if family else pixels
    keras.Model(pixels, keras.layers.Conv2D(4, 3)(scaled)).save(tmp_path / "own.keras")
    out = dbt(f"train {photos} --backbone {tmp_path}/own.keras --method baseline --set split=1 --dry-run").out
    assert json.loads(out)["centre"] == ("none" if family else "grey")


def test_none_stands_for_no_paths_or_settings(frozen_photo_run, photos, dinov2, tmp_path):
    model = dbt_tf.train(photos, tmp_path, backbone=dinov2, noise=None, outside=None, settings=None)
    scores = model.evaluate(labelled=photos, pairs=None)
    assert scores["labelled/top1_accuracy"] == model.scores["test/top1_accuracy"]
