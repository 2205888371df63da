"""The jobs that the README promises, on real data, each with a floor on its accuracy."""

import json

import pytest

import dbt_tf
from data_prep import background
from experiments import face_ms1mv2

pytestmark = pytest.mark.slow


def test_mined_noise_and_a_short_run_beat_raw_pixels_on_real_faces(samples, tmp_path):
    photos, noise, run = samples / "lfw_photos" / "images", tmp_path / "noise", tmp_path / "run"
    background.main(f"{photos} {samples}/caltech101 --out {noise} --count 500".split())
    flags = f"--data {samples}/faces_small --noise {noise} --out {run} --preset small"
    face_ms1mv2.EXPERIMENT.main(f"{flags} --set steps=300 image_size=32".split())

    metrics = json.loads((run / "results.json").read_text())["metrics"]
    assert metrics["lfw/accuracy"] > 0.75  # raw pixels score 0.65
    assert metrics["detector/real_rejected"] < 0.1
    assert metrics["detector/noise_rejected"] > 0.7


def test_a_pretrained_network_names_animals_and_refuses_objects(samples, dinov2, tmp_path):
    model = dbt_tf.train(samples / "animal_faces", tmp_path)
    assert model.scores["validation/top1_accuracy"] > 0.97  # of 19 species

    objects = [samples / "caltech101" / name for name in ("airplanes", "chair", "cup", "lamp", "watch")]
    scores = model.evaluate(outside=objects)
    assert scores["outside/gate_auroc"] > 0.98
    assert scores["outside/accepted"] < 0.1
