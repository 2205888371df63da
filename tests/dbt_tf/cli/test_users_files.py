"""A command replaces only what we can prove that we wrote, and a report gives away no path."""

import html
import json
import shutil

import keras
import pytest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_export_spares_the_users_own_saved_model(dbt, photo_run, tmp_path):
    theirs = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    theirs.export(tmp_path, verbose=False)
    before = contents(tmp_path)
    assert "does not show that dbt-tf wrote it" in dbt(f"export {photo_run} --out {tmp_path}", fails=2).err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_export_spares_the_users_own_file(dbt, photo_run, tmp_path, name):
    (path := tmp_path / name).write_bytes(b"a week of training")
    assert "does not show that dbt-tf wrote it" in dbt(f"export {photo_run} --out {path}", fails=2).err
    assert path.read_bytes() == b"a week of training"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "model.onnx", "model.tflite"])
def test_export_replaces_its_own(dbt, photo_run, tmp_path, name):
    dbt(f"export {photo_run} --out {tmp_path / name}")
    before = contents(tmp_path)
    assert "accepted" not in dbt(f"export {photo_run} --out {tmp_path / name} --no-gate").out
    assert contents(tmp_path) != before


@pytest.mark.parametrize(("command", "marker"), [("train", "recipe.json"), ("compare", "comparison.json")])
@pytest.mark.parametrize("content", [{"flour": 500}, {"format": 1, "flour": 500}, ["flour"]])
def test_training_spares_another_programs_folder(dbt, photos, tmp_path, command, marker, content):
    (tmp_path / marker).write_text(json.dumps(content))
    (tmp_path / "report.html").write_text("bread")
    before = contents(tmp_path)
    assert "Choose a new or empty folder" in dbt(f"{command} {photos} --out {tmp_path}", fails=2).err
    assert marker in dbt(f"report {tmp_path}", fails=2).err
    assert contents(tmp_path) == before


def test_a_report_holds_no_absolute_path(dbt, photos, noise, dinov2, tmp_path, tmp_path_factory):
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(data / "train/class0/0.png", data / "test/class1/mislabelled.png")
    (data / "train/class0/broken.png").write_text("no picture")
    run = tmp_path / "run"
    dbt(f"train {data} --backbone {dinov2} --outside {noise} --out {run}")
    dbt(f"evaluate {run} --labelled {data} --outside {noise} --inside {data}/val")
    page = html.unescape((run / "report.html").read_text(encoding="utf-8"))
    assert all(name in page for name in ("mislabelled.png", "broken.png", noise.name))
    assert tmp_path_factory.getbasetemp().name not in page
