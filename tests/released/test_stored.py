"""What each release stored must open whole. `make.py` made the archives, with that release's code."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from commands import run
from made_up import TEMPLATE, crop
from networks import narrowed, rows
from PIL import Image

import dbt_tf
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.faces.gallery import Gallery
from dbt_tf.recipes.own import OwnImageRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import ClassificationRecipe, ToyRecipe
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.trained import Trained

FIRST, SECOND, THIRD = (Path(__file__).parent / f"{x}.tar.xz" for x in ("a781db4", "b5f60da", "936a78a"))
ARCHIVES = [FIRST, SECOND, THIRD]


def commit_of(archive):
    return archive.name.partition(".")[0]


# For tests that the third archive would only repeat, or that are about an older default.
before_the_third = pytest.mark.parametrize("record", [FIRST, SECOND], ids=commit_of, indirect=True)


@pytest.fixture(params=ARCHIVES, ids=commit_of)
def record(request, tmp_path, monkeypatch):
    return unpacked(request.param, tmp_path, monkeypatch)


@pytest.fixture
def third(tmp_path, monkeypatch):
    return unpacked(THIRD, tmp_path, monkeypatch)


@pytest.fixture(autouse=True)
def _as_the_archives_were_made():
    with narrowed():
        yield


def unpacked(path, tmp_path, monkeypatch):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("record.json").read_text())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def read(path):
    return json.loads(Path(path).read_text())


def test_a_finished_run_predicts_as_it_did_and_keeps_its_evaluation(record):
    before = {path: x for path, x in contents().items() if path.parent != Path("face_run/features")}
    for command, printed in record["printed"].items():
        if "predict" in command:
            printed = printed.replace(
                '"person": "1"', '"person": "0"'
            )  # 0/1.png is now named after its folder
            for row, stored in zip(json.loads(run(command)), json.loads(printed), strict=True):
                row.pop("nearest", None)  # a later column
                assert row == {key: pytest.approx(value, abs=1e-4) for key, value in stored.items()}
    assert contents().items() >= before.items()
    (stored,) = map(read, Path("finished/evaluations").iterdir())
    auroc = stored["metrics"]["outside/detector_auroc"]
    run("dbt_tf report finished")
    assert f"<td>{auroc:.1%} (" in Path("finished/report.html").read_text(encoding="utf-8")
    printed = run("dbt_tf evaluate finished --outside scenes")
    gate_auroc = stored["metrics"].get("outside/gate_auroc", auroc)  # the first gate was the detector
    assert f"outside/detector_auroc {auroc:.4f}" in printed
    assert f"outside/gate_auroc {gate_auroc:.4f}" in printed


def test_a_stored_gallery_is_replaced_by_one_with_the_same_embeddings(tmp_path, monkeypatch):
    unpacked(SECOND, tmp_path, monkeypatch)
    (stored,) = Path("face_run/features").iterdir()
    embeddings = np.load(stored)["embeddings"]
    run("dbt_tf predict face_run portraits/1 --gallery portraits/0")
    (kept,) = Path("face_run/features").iterdir()
    np.testing.assert_allclose(Gallery.read(kept).embeddings, embeddings, atol=1e-4)


@before_the_third
def test_a_finished_run_stops_early_as_it_stands(record):
    plain, early = (
        json.loads(run(f"dbt_tf predict finished photos/test --format json {x}"))
        for x in ("", "--early-exit")
    )
    lowest = min(read("finished/gate.json")["probes"]["real"]["detector"])
    assert [row["label"] for row in early] == [
        x["label"] if x["in_domain_score"] >= lowest else None for x in plain
    ]


def test_a_finished_runs_command_takes_it_for_its_own_and_adds_the_newer_gates(tmp_path, monkeypatch, capsys):
    record = unpacked(FIRST, tmp_path, monkeypatch)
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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cut_groups", "cut_fraction", "cut_pack", "cut_people", "cut_speakers"])
def test_a_run_of_each_kind_of_split_resumes(name, tmp_path, monkeypatch, capsys):
    """It is refused unless its split is the one that it began with.

    So narrow a face network magnifies rounding, and its weights depend on the processor's kernels.
    """
    is_face_run = name in ("cut_pack", "cut_people")
    resume(unpacked(SECOND, tmp_path, monkeypatch), name, capsys, trains_alike=not is_face_run)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finished", "pretrained", "face_run"])
def test_a_finished_runs_command_upgrades_it_and_keeps_its_answers(name, tmp_path, monkeypatch):
    record = unpacked(SECOND, tmp_path, monkeypatch)
    before = read(f"{name}/results.json")["metrics"]
    for _ in range(2):  # the second goes by the stored table
        run(record["commands"][name])
        assert read(f"{name}/recipe.json")["format"] == 2
        metrics = read(f"{name}/results.json")["metrics"]
        assert {key: metrics[key] for key in before} == pytest.approx(before)
    command, printed = next(x for x in record["printed"].items() if f"predict {name} " in x[0])
    scores = [[row["in_domain_score"] for row in json.loads(x)] for x in (run(command), printed)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "trains_alike"),
    [
        ("gif", True),  # a format that it did not read
        pytest.param("is_valid", True, marks=pytest.mark.slow),  # a column of splits that it did not see
        pytest.param("inverted", True, marks=pytest.mark.slow),
        pytest.param("frozen", False, marks=pytest.mark.slow),  # layers that now train
        pytest.param("narrow", False, marks=pytest.mark.slow),  # noise that is now filtered to match
    ],
)
def test_a_run_of_the_first_release_keeps_its_files_and_split(
    name, trains_alike, tmp_path, monkeypatch, capsys
):
    record = unpacked(Path(__file__).parent / "readings/a781db4.tar.xz", tmp_path, monkeypatch)
    before = read(f"{name}/recipe.json")
    assert "The first release began this run" in resume(record, name, capsys, trains_alike)
    run(record["commands"][name])  # now by the table that it has stored
    after = read(f"{name}/recipe.json")
    counts = ("examples", "validation_examples", "class_names")
    assert [after[key] for key in counts] == [before[key] for key in counts]


def resume(record, name, capsys, trains_alike=True):
    """Returns the messages."""
    run(record["commands"][name])
    said = capsys.readouterr().err
    assert "resuming after step 2" in said
    with np.load(max(Path(name).glob("checkpoints/*"))) as arrays:
        norms = {key: np.linalg.norm(arrays[key]) for key in arrays if key != "progress"}
    if trains_alike:
        assert norms == pytest.approx(record["weights"][name], rel=0.01, abs=0.003)
    return said


def test_each_folder_has_its_kind_of_recipe(record):
    folders = ["finished", "cut_images", "cut_sounds", "toy/baseline/seed-0"]
    kinds = [type(RunFolder(Path(name)).description().recipe) for name in folders]
    assert kinds == [OwnImageRecipe, ClassificationRecipe, OwnSoundRecipe, ToyRecipe]
    assert (
        Trained.read(Path(folders[-1])).recipe.as_json().items()
        >= read(f"{folders[-1]}/recipe.json")["recipe"].items()
    )


def test_a_comparison_keeps_its_scores_but_gives_no_verdict_on_runs_at_chance(record):
    before = read("comparison/results.json")
    assert "nothing was learned" in " ".join(run("dbt_tf report comparison").split())
    after = read("comparison/results.json")
    for name in ("metric", "seeds", "scores", "training_seconds", "differences"):
        stored = ["no verdict" if x == before["finding"] else x for x in keras.tree.flatten(before[name])]
        assert keras.tree.flatten(after[name]) == pytest.approx(stored)


@pytest.mark.slow
@before_the_third
def test_a_comparisons_new_seeds_get_the_recipe_of_its_old_ones(record):
    run(record["commands"]["comparison"].replace("--seeds 2", "--seeds 3"))
    old, new = (Trained.read(Path(f"comparison/dbt/seed-{seed}")) for seed in (0, 2))
    assert new.recipe == replace(old.recipe, seed=2)
    assert new.recipe.flip
    assert new.description.counts["examples"] == old.description.counts["examples"]


def test_a_noise_set_is_read_and_mined_further(record):
    before = open_noise(Path("noise")).whole.load(range(24), 16)
    run(record["commands"]["noise"].replace("--count 24", "--count 26"))
    after = open_noise(Path("noise")).whole
    assert len(after) == 26
    np.testing.assert_array_equal(after.load(range(24), 16), before)


def test_a_silence_set_is_taken_for_its_commands_own(record):
    before = read("silence/noise.json")
    run(record["commands"]["silence"])
    assert read("silence/noise.json")["clips"] == before["clips"] > 0


@before_the_third
def test_an_aligned_folder_is_whole_and_restores_a_crop_from_its_landmarks(record):
    assert len(ImageFolder(Path("aligned"), whole=True)) == 4
    Path("aligned/1/0.jpg").unlink()
    assert "4 of 4 photos aligned" in run(record["commands"]["aligned"])
    assert np.abs(Image.open("aligned/1/0.jpg") - crop(1, 0)).mean() < 5  # JPEG
    np.testing.assert_allclose(np.load("aligned/landmarks.npy"), [TEMPLATE] * 4, atol=1e-4)


def test_the_studys_scores_are_those_of_the_plan(record):
    table = run("benchmarks scores --stage replicate --scores scores.jsonl")
    assert "| +15.00 ± 63.53 |" in table  # gains of 10 and 20 points, and Student's t of 12.706


@pytest.mark.parametrize("name", ["exposed.keras", "sphere.keras"])
def test_a_saved_model_trains_on_with_its_optimisers_state(record, name):
    model, (x, y) = keras.saving.load_model(name), rows([0, -1, 3, 1, -1, 2])
    model.train_on_batch(x, y)
    found = np.hstack([model(x), model.detector_model()(x)])
    np.testing.assert_allclose(found, record["models"][name], atol=1e-3)


def assert_same_rows(found, stored):
    found = [{key: x for key, x in row.items() if key != "nearest"} for row in found]  # a later column
    assert found == [{key: pytest.approx(x, abs=1e-3) for key, x in row.items()} for row in stored]


def assert_predicts_as_it_did(model, record):
    for arguments, stored in record["rows"][model].items():
        assert_same_rows(json.loads(run(f"dbt_tf predict {model} {arguments} --format json")), stored)


def scores_in(printed):
    lines = [line.split() for line in printed.splitlines() if line.startswith("  ")]
    return {name: float(value) for name, value, *_ in lines}


@pytest.mark.parametrize(
    "model", ["recogniser", "recogniser.onnx", "listener", "listener.onnx", "early-exit.onnx", "unfinished"]
)
def test_a_run_or_its_export_gives_the_rows_that_it_gave(third, model):
    assert_predicts_as_it_did(model, third)


def test_a_model_saved_from_gate_gives_the_rows_that_it_gave(third):
    model = dbt_tf.load("gated")
    for early_exit, stored in zip((False, True), third["gated"], strict=True):
        assert_same_rows(model.predict(np.load("arrays.npy"), early_exit=early_exit), stored)


def report_of(name):
    run(f"dbt_tf report {name}")
    return Path(name, "report.html").read_text(encoding="utf-8")


def assert_evaluates_as_it_did(name, record):
    command, printed = record["evaluated"][name]
    assert scores_in(run(command)) == pytest.approx(scores_in(printed), abs=1e-2)


@pytest.mark.slow
def test_a_sound_runs_command_keeps_its_answers_and_its_evaluations(third):
    run(third["commands"]["listener"])
    report = report_of("listener")
    assert "new_calls" in report
    assert "whistles" in report
    for stored in third["rows"]["listener"].values():
        for row in stored:
            if row["file"].startswith("whine"):  # the gate has now learnt to refuse what is far too faint
                row["accepted"] = False
    assert_predicts_as_it_did("listener", third)
    assert_evaluates_as_it_did("listener", third)


def test_a_face_recogniser_shows_its_evaluations_and_its_command_keeps_its_answers(third, capsys):
    """The command drops the evaluations, as they may show people who have left. They can be made again."""
    report = report_of("recogniser")
    assert "visitors" in report
    assert "angles/intra_degrees" in report
    run(third["commands"]["recogniser"])
    assert "embedding" not in capsys.readouterr().err
    assert_predicts_as_it_did("recogniser", third)
    assert_evaluates_as_it_did("recogniser", third)


@pytest.mark.slow
def test_a_pretrained_runs_command_keeps_its_answers_with_the_early_exit(third):
    run(third["commands"]["pretrained"])
    command = "dbt_tf predict pretrained photos/test scenes --format json --early-exit"
    assert_same_rows(json.loads(run(command)), json.loads(third["printed"][command]))


@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_answers_of_an_unbroken_one(third, capsys):
    run(third["commands"]["unfinished"])
    assert "resuming after step 3" in capsys.readouterr().err
    found = json.loads(run("dbt_tf predict unfinished photos/test --format json"))
    assert_same_rows(found, third["unbroken"])
