"""What each release stored must open whole. `make.py` made the archives, with that release's code."""

import json
import re
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
from commands import run
from made_up import TEMPLATE, crop
from networks import rows
from PIL import Image

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.recipes.own import OwnImageRecipe
from dbt_tf.recipes.recipe import ClassificationRecipe, SpeakerRecipe, ToyRecipe
from dbt_tf.runs.finished import Run
from dbt_tf.runs.folder import RunFolder

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def record(request, tmp_path, monkeypatch):
    return unpacked(request.param, tmp_path, monkeypatch)


def unpacked(path, tmp_path, monkeypatch):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("record.json").read_text())


def read(path):
    return json.loads(Path(path).read_text())


def test_a_finished_run_predicts_as_it_did_and_keeps_its_evaluation(record):
    ((command, printed),) = (item for item in record["printed"].items() if "predict" in item[0])
    assert json.loads(run(command)) == [pytest.approx(row, abs=1e-4) for row in json.loads(printed)]
    (stored,) = map(read, Path("finished/evaluations").iterdir())
    auroc = stored["metrics"]["outside/detector_auroc"]
    run("dbt_tf report finished")
    assert f"<td>{100 * auroc:.2f} (" in Path("finished/report.html").read_text(encoding="utf-8")
    printed = run("dbt_tf evaluate finished --outside scenes")
    assert all(f"outside/{name}_auroc {auroc:.4f}" in printed for name in ("detector", "gate"))


def test_a_finished_run_stops_early_as_it_stands(record):
    plain, early = (
        json.loads(run(f"dbt_tf predict finished photos/test --format json {x}"))
        for x in ("", "--early-exit")
    )
    lowest = min(read("finished/gate.json")["probes"]["real"]["detector"])
    assert [row["label"] for row in early] == [
        x["label"] if x["in_domain_score"] >= lowest else None for x in plain
    ]


def test_a_finished_runs_command_takes_it_for_its_own_and_adds_the_newer_gates(record, capsys):
    before, knn = (
        read("finished/results.json"),
        "dbt_tf predict finished scenes --gate-score knn --format json",
    )
    with pytest.raises(SystemExit, match="2"):
        run(knn)
    assert "gate_data.npz: missing. The command that made the run writes it" in capsys.readouterr().err
    run(record["commands"]["finished"])
    assert "resuming after step 30" in capsys.readouterr().err
    after = read("finished/results.json")
    assert after["scored_on"] == before["scored_on"]
    assert {name: after["metrics"][name] for name in before["metrics"]} == pytest.approx(before["metrics"])
    assert all(-2 < row["in_domain_score"] < 0 for row in json.loads(run(knn)))


@pytest.mark.parametrize("name", [pytest.param("cut_images", marks=pytest.mark.slow), "cut_sounds"])
def test_a_run_cut_short_ends_as_it_would_have(record, name, capsys):
    resume(record, name, capsys)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gif", "with 15 files. That has been corrected, and a run in a new --out would get 16 files"),
        pytest.param(
            "is_valid", "would get 15 files, as .* splits in column is_valid", marks=pytest.mark.slow
        ),
        pytest.param("frozen", "This run keeps them frozen", marks=pytest.mark.slow),
        pytest.param("narrow", "This run keeps its noise", marks=pytest.mark.slow),
        pytest.param(
            "inverted", "inverted channel.*Earlier steps of this run may have", marks=pytest.mark.slow
        ),
    ],
)
def test_a_run_keeps_its_data_and_says_what_has_been_corrected(name, message, tmp_path, monkeypatch, capsys):
    record = unpacked(Path(__file__).parent / "readings/a781db4.tar.xz", tmp_path, monkeypatch)
    assert re.search(message, resume(record, name, capsys))


def resume(record, name, capsys):
    """Returns the messages."""
    run(record["commands"][name])
    said = capsys.readouterr().err
    assert "resuming after step 2" in said
    with np.load(max(Path(name).glob("checkpoints/*"))) as arrays:
        norms = {key: np.linalg.norm(arrays[key]) for key in arrays if key != "progress"}
    assert norms == pytest.approx(record["weights"][name], rel=0.01, abs=0.003)
    return said


def test_each_folder_has_its_kind_of_recipe(record):
    folders = ["finished", "cut_images", "cut_sounds", "toy/baseline/seed-0"]
    kinds = [type(RunFolder(Path(name)).description()["recipe"]) for name in folders]
    assert kinds == [OwnImageRecipe, ClassificationRecipe, SpeakerRecipe, ToyRecipe]
    assert (
        Run(Path(folders[-1])).recipe.as_json().items()
        >= read(f"{folders[-1]}/recipe.json")["recipe"].items()
    )


def test_a_comparison_gives_its_verdict(record):
    before = read("comparison/results.json")
    assert run("dbt_tf report comparison") == record["printed"]["dbt_tf report comparison"]
    assert read("comparison/results.json") == before


def test_a_noise_set_is_read_and_mined_further(record):
    before = open_noise(Path("noise")).whole.load(range(24), 16)
    run(record["commands"]["noise"].replace("--count 24", "--count 26"))
    after = open_noise(Path("noise")).whole
    assert len(after) == 26
    np.testing.assert_array_equal(after.load(range(24), 16), before)


def test_an_aligned_folder_is_whole_and_restores_a_crop_from_its_landmarks(record):
    assert len(ImageFolder(Path("aligned"), whole=True)) == 4
    Path("aligned/1/0.jpg").unlink()
    assert "4 of 4 photos aligned" in run(record["commands"]["aligned"])
    assert np.abs(Image.open("aligned/1/0.jpg") - crop(1, 0)).mean() < 5  # JPEG
    np.testing.assert_allclose(np.load("aligned/landmarks.npy"), [TEMPLATE] * 4, atol=1e-4)


def test_the_studys_scores_are_those_of_the_plan(record):
    table = run("experiments.study replicate --scores scores.jsonl")
    assert "| +15.00 ± 63.53 |" in table  # gains of 10 and 20 points, and Student's t of 12.706


@pytest.mark.parametrize("name", ["exposed.keras", "sphere.keras"])
def test_a_saved_model_trains_on_with_its_optimisers_state(record, name):
    model, (x, y) = keras.saving.load_model(name), rows([0, -1, 3, 1, -1, 2])
    model.train_on_batch(x, y)
    found = np.hstack([model(x), model.detector_model()(x)])
    np.testing.assert_allclose(found, record["models"][name], atol=1e-3)
