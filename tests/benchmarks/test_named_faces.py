"""The preset `faces` with the real YuNet and SFace, each job with a floor on its accuracy."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dbt_tf
from benchmarks import named_faces
from benchmarks.bench import SFACE, YUNET, Bench, files_in
from benchmarks.face_samples import SCORED, Half
from benchmarks.filmed_faces import in_a_video
from dbt_tf.faces.public import SFACE_MODEL, YUNET_MODEL

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def half(samples, tmp_path_factory):
    return Half(Bench(samples, tmp_path_factory.mktemp("faces")), SCORED)


def shares(figures):
    return {name: np.mean(hits) for name, hits in figures.items()}


def test_faces_in_crowds_are_kept_and_animals_are_refused_without_noise(half):
    found = shares(named_faces.in_crowds(half) | named_faces.of_animals(half))
    assert found["crowds, ours: found"] > found["crowds, the script: found"] - 0.02
    assert found["crowds, ours: kept"] > 0.9
    assert found["crowds, ours: named"] < 0.015
    assert found["animals, ours: refused"] > 0.9


def test_people_are_named_in_portraits_in_a_large_photo_and_in_a_video(half):
    found = shares(named_faces.in_portraits(half) | named_faces.in_a_large_photo(half) | in_a_video(half))
    for title in ("frontal", "36 pixels wide", "grey", "on their side"):
        assert found[f"{title}, ours: known people named"] > 0.9
        assert found[f"{title}, ours: strangers named"] < 0.04
    assert found["profile, ours: kept"] > 0.95
    assert found["12 megapixels, ours: named"] >= 0.85
    assert found["ours: seconds of known people named"] > 0.8
    assert found["ours: seconds with a wrong name"] < 0.04
    assert found["ours: shots with one row"] > 0.6


def test_sharp_grey_and_blurred_galleries_of_new_people_keep_the_promise(half):
    figures = named_faces.in_galleries(dbt_tf.load(half.exported), *named_faces.frontal_crops(half))
    assert max(strangers for _, strangers, _ in figures.values()) <= 0.01
    assert figures["sharp, 6 people"][2] > 0.9
    assert figures["blurred by 2 pixels, 6 people"][2] > 0.7


def test_enrolling_says_how_unusual_files_were_read(half, samples, tmp_path, capsys):
    people = shutil.copytree(half.known[0], tmp_path / "people/Ada").parent
    photo = Image.open(people / "Ada/frontal_01.jpg")
    photo.save(people / "Ada/pages.tif", save_all=True, append_images=[photo.rotate(90)])
    settings = {"face_finder": str(samples / YUNET)}
    dbt_tf.train(people, tmp_path / "run", preset="faces", backbone=samples / SFACE, settings=settings)
    assert "embedding 10 photo(s)" in (said := capsys.readouterr().err)
    assert "hold several frames" in said.partition("embedding 10")[2]


def test_noise_teaches_the_gate_what_it_let_through_and_costs_few_real_faces(half, samples, tmp_path):
    """The noise is the animals that the network's own head never met."""
    run, noise = shutil.copytree(half.run, tmp_path / "run"), half.bench.classes("false_faces")
    people, profiles = half.bench.out / f"people-{SCORED}", files_in(half.people, "profile*")
    before, after = dbt_tf.load(run), dbt_tf.train(people, run, backbone=samples / SFACE, noise=noise)
    own, taught = (
        np.array([x["in_domain_score"] for x in model.predict(noise) if x["box"]])
        for model in (before, after)
    )
    assert (taught <= own + 1e-3).all()
    assert taught.max() < min(0, own.max())
    assert np.mean([x["accepted"] for x in after.predict(profiles) if x["box"]]) > 0.9
    with pytest.raises(ValueError, match="was made with --noise"):
        dbt_tf.train(people, run, backbone=samples / SFACE)


def test_a_run_outlasts_its_finders_file_and_mends_its_own_copy(half, samples, tmp_path):
    def train(finder):
        people, settings = half.bench.out / f"people-{SCORED}", {"face_finder": str(finder)}
        return dbt_tf.train(people, run, backbone=samples / SFACE, settings=settings)

    run, whole = shutil.copytree(half.run, tmp_path / "run"), (samples / YUNET).read_bytes()
    assert len(train(tmp_path / "gone.onnx").people) == 20
    (run / "face_finder.onnx").write_bytes(whole[:100_000])
    with pytest.raises(ValueError, match="is no YuNet"):
        dbt_tf.load(run).predict(half.known[0])
    train(samples / YUNET)
    assert (run / "face_finder.onnx").read_bytes() == whole


def test_the_readmes_face_commands_run_as_they_stand(samples, tmp_path):
    for model, file in {SFACE_MODEL: SFACE, YUNET_MODEL: YUNET}.items():
        folder = tmp_path / "hub" / f"models--{model.repo.replace('/', '--')}/snapshots/{model.revision}"
        folder.mkdir(parents=True)
        shutil.copyfile(samples / file, folder / model.file)
    for name, person in {"Ada": "person_040", "Bo": "person_041"}.items():
        shutil.copytree(samples / "portraits" / person, tmp_path / "people" / name)
    (tmp_path / "people/Bo/frontal_06.jpg").rename(tmp_path / "party.jpg")
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    block = next(x for x in re.findall(r"```sh\n(.*?)```", readme, re.DOTALL) if "--preset faces" in x)
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    for line in block.splitlines():
        command = [sys.executable, "-X", "importtime", "-m", "dbt_tf", *shlex.split(line, comments=True)[1:]]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-1000:]
    assert re.search(r"party.jpg \| 1 +\|[ \d]+\| Bo ", done.stdout)
    assert not re.search(r"\| +(tensorflow|keras|scipy)\n", done.stderr)  # the last command takes the export
    assert (tmp_path / "named/party.jpg").exists()
