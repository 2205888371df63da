import json

import pytest

from data_prep import background
from experiments import face_ms1mv2

pytestmark = pytest.mark.exhaustive


def test_mined_noise_and_a_short_run_beat_raw_pixels_on_real_faces(samples, tmp_path):
    photos, noise, run = samples / "lfw_photos" / "images", tmp_path / "noise", tmp_path / "run"
    background.main(f"{photos} {samples}/caltech101 --out {noise} --count 500".split())
    flags = f"--data {samples}/faces_small --noise {noise} --out {run} --preset small"
    face_ms1mv2.EXPERIMENT.main(f"{flags} --set steps=300 image_size=32".split())

    metrics = json.loads((run / "results.json").read_text())["metrics"]
    assert metrics["lfw/accuracy"] > 0.75  # raw pixels score 0.65
    assert metrics["detector/real_rejected"] < 0.1
    assert metrics["detector/noise_rejected"] > 0.7
