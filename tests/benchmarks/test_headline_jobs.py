"""The jobs that the README promises, on real data, each with a floor on its accuracy."""

import json
import shutil

import numpy as np
import pytest
from local_hub import local_hub
from PIL import Image

import dbt_tf
from data_prep import background
from experiments import face_ms1mv2

pytestmark = pytest.mark.slow

SFACE_REPO, SFACE_FILE = "opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx"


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


def test_a_face_recogniser_names_its_people_and_nobody_else(samples, tmp_path):
    """SFace comes from a stand-in for the hub. The dogs and eight of the people are new to it."""
    people = sorted((samples / "portraits").iterdir())[:20]
    for person in people[:12]:
        shutil.copytree(
            person, tmp_path / "people" / person.name, ignore=shutil.ignore_patterns("p*", "*0[456]*")
        )
    noise = [x for x in sorted((samples / "false_faces").iterdir()) if x.name != "DogHead"]
    with local_hub(tmp_path / "cache") as hub:
        hub.add(SFACE_REPO, SFACE_FILE, (samples / "models" / SFACE_FILE).read_bytes())
        dbt_tf.train(tmp_path / "people", tmp_path / "run", preset="faces", noise=noise)
    model = dbt_tf.load(tmp_path / "run")

    for person in people:
        shutil.copytree(person, tmp_path / "new" / person.name, ignore=shutil.ignore_patterns("p*"))
    scores = model.evaluate(labelled=tmp_path / "new", outside=samples / "false_faces/DogHead")
    assert "36 of 120 files" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert scores["labelled/known_named"] > 0.94
    assert scores["labelled/strangers_named"] < 0.03
    assert scores["outside/accepted"] < 0.1
    assert scores["outside/named"] == 0

    profiles = [row for row in model.predict([y for x in people for y in x.glob("p*")]) if row["faces"] == 1]
    assert np.mean([row["accepted"] for row in profiles]) > 0.9
    photos = [np.array(Image.open(person / "frontal_04.jpg").convert("RGB")) for person in people[:12]]
    turned = model.predict([np.rot90(photo, 1 + number % 3) for number, photo in enumerate(photos)])
    assert len({row["person"] for row in turned} - {"unknown", None}) >= 10
