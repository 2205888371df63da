"""`train`, `compare`, `load` and `read_noise`, as a notebook calls them."""

import inspect
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
from commands import run
from made_up import face, save, voice, write_classes
from PIL import Image
from tiny_hub import write_dinov2

import dbt_tf

TINY = {"split": 1, "batch_size": 4, "head_width": 4, "steps": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    write_classes(folder / "photos", [("train", 10), ("test", 4)])
    write_dinov2(folder / "dinov2")
    stack = [keras.layers.Conv2D(4, 3), keras.layers.Conv2D(4, 3)]
    keras.Sequential([keras.Input((16, 16, 3)), *stack]).save(folder / "tiny.keras")
    return folder


@pytest.fixture(scope="module")
def model(folder, noise):
    return dbt_tf.train(folder / "photos", folder / "run", backbone=folder / "dinov2", noise=noise)


@pytest.mark.parametrize(
    ("command", "call", "own_flags"),
    [
        ("train", "train", {"dry_run"}),
        ("compare", "compare", {"dry_run"}),
        ("predict", "GatedModel.predict", {"format", "best"}),
        ("evaluate", "GatedModel.evaluate", {"pixels", "bgr", "best"}),
        ("export", "GatedModel.export", {"no_gate", "best"}),
    ],
)
def test_flags_and_keywords_have_the_same_names(command, call, own_flags, capsys):
    from dbt_tf.cli.main import main

    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0].replace("[", " ").replace("]", " ")
    flags = {word[2:].replace("-", "_") for word in usage.split() if word.startswith("--")}
    function = eval(f"dbt_tf.{call}")
    keywords = inspect.signature(function).parameters.keys() - {"self", "data", "inputs"}
    assert {"settings" if flag == "set" else flag for flag in flags - own_flags} == keywords
    assert "Example:" in function.__doc__


def test_the_model_of_train_answers_as_load_and_the_command_do(folder, model):
    files = folder / "photos/test"
    rows = model.predict(files)
    assert [row["label"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    assert rows == dbt_tf.load(folder / "run").predict([files])
    assert rows == json.loads(run(f"dbt_tf predict {folder}/run {files} --format json"))
    assert model.class_names == ["class0", "class1", "class2"]


def test_scores_are_a_dictionary_that_prints_its_intervals(folder, model, noise):
    assert model.scores["test/top1_accuracy"] == 1
    assert "test/top1_accuracy 1.0000 (95% interval 0.7575 to 1.0000)" in str(model.scores)  # 12 of 12
    arrays = np.array([face(2, 70), face(0, 70)]).astype(np.uint8), ["class2", "class1"]
    scores = model.evaluate(labelled=arrays, outside=noise)
    assert scores["labelled/top1_accuracy"] == 0.5
    assert scores["outside/gate_auroc"] > 0.9
    assert json.loads(json.dumps(scores)) == scores


def test_no_inputs_give_no_rows(model):
    assert model.predict([]) == model.predict(np.zeros((0, 16, 16, 3), np.uint8)) == []


def test_an_unreadable_file_raises_with_the_other_rows(model, tmp_path):
    save(tmp_path / "a.png", face(1, 9))
    (tmp_path / "b.png").write_text("no picture")
    with pytest.raises(ValueError, match=r"b\.png") as raised:
        model.predict(tmp_path)
    assert [row["label"] for row in raised.value.rows] == ["class1"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"preset": "huge"}, "--preset huge: expected one of"),
        ({"method": "magic"}, "--method magic: expected one of"),
        ({"settings": {"stesp": 3}}, "stesp"),
        ({"noise": "nowhere"}, "--noise nowhere: no such folder"),
        ({"seed": None}, "seed: expected a whole number"),
        ({"settings": "steps=2"}, "settings: expected a dictionary"),
        ({"noise": [3]}, "expected a path"),
        ({"label_pattern": "("}, "not a regular expression"),
    ],
)
def test_a_wrong_keyword_is_a_value_error_and_writes_nothing(folder, tmp_path, keywords, message):
    with pytest.raises(ValueError, match=message):
        dbt_tf.train(folder / "photos", tmp_path / "run", **keywords)
    assert not list(tmp_path.iterdir())


def test_a_saved_copy_answers_alike_and_never_replaces_a_trained_run(folder, model, tmp_path):
    model.save(tmp_path / "copy")
    files = folder / "photos/test"
    assert dbt_tf.load(tmp_path / "copy").predict(files, early_exit=True) == model.predict(
        files, early_exit=True
    )
    with pytest.raises(ValueError, match="holds a trained run"):
        model.save(folder / "run")


def test_a_tilde_is_the_home_folder(folder, model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save(tmp_path / "new.png", face(1, 9))
    model.save("~/copy")
    assert (tmp_path / "copy/recipe.json").exists()
    assert dbt_tf.load("~/copy").predict("~/new.png")[0]["label"] == "class1"


def test_a_loaded_model_outlives_its_folder_and_the_working_directory(folder, model, tmp_path, monkeypatch):
    files = folder / "photos/test"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "run", "run")
    loaded = dbt_tf.load("run")
    shutil.rmtree("run")
    for person, shot in np.ndindex(2, 5):
        save(Path(f"others/other{person}/{shot}.png"), face(5 + person, shot))
    dbt_tf.train("others", "run", backbone=folder / "dinov2")
    successor = {path: path.read_bytes() for path in Path("run").absolute().rglob("*.*")}
    monkeypatch.chdir(folder)

    assert loaded.predict(files, early_exit=True) == model.predict(files, early_exit=True)
    assert loaded.evaluate(labelled=files)["labelled/top1_accuracy"] == 1
    assert {path: path.read_bytes() for path in (tmp_path / "run").rglob("*.*")} == successor


def test_a_run_resumes_by_its_stored_table_and_not_by_a_new_split(folder, tmp_path, monkeypatch):
    def train(steps):
        settings = TINY | {"steps": steps}
        return dbt_tf.train(
            folder / "photos/train", tmp_path, backbone=folder / "tiny.keras", settings=settings
        )

    train(steps=2)
    before = np.load(tmp_path / "examples.npz")["splits"]
    monkeypatch.setattr(
        "dbt_tf.data.splits.by_content", lambda examples, _: np.arange(len(examples)) % 2 == 0
    )
    train(steps=3)
    assert np.bincount(before).tolist() == [24, 6]
    np.testing.assert_array_equal(np.load(tmp_path / "examples.npz")["splits"], before)


@pytest.mark.slow
def test_compare_returns_what_its_folder_holds(folder, tmp_path):
    summary = dbt_tf.compare(
        folder / "photos", tmp_path, backbone=folder / "tiny.keras", methods="dbt", seeds=2, settings=TINY
    )
    stored = json.loads((tmp_path / "results.json").read_text())
    assert (summary.verdict, summary.finding) == (stored["verdict"], stored["finding"])
    assert "Verdict: " in str(summary)
    assert summary.report == tmp_path / "report.html"


def test_read_noise_gives_each_image_once_as_it_is(noise):
    found = list(dbt_tf.read_noise(noise, image_size=(20, 24)).as_numpy_iterator())
    files = [np.asarray(Image.open(path), np.float32) for path in noise.iterdir()]
    assert sorted(x.tobytes() for x in found) == sorted(x.tobytes() for x in files)
    assert dbt_tf.read_noise([noise], image_size=8).element_spec.shape == (8, 8, 3)


def test_read_noise_cuts_sounds_into_whole_clips(tmp_path, capsys):
    soundfile.write(tmp_path / "long.wav", samples := voice(0, 0, seconds=2.5), 16_000, "FLOAT")
    soundfile.write(tmp_path / "short.wav", voice(0, 1, seconds=0.9), 16_000)
    clips = sorted(dbt_tf.read_noise(tmp_path, seconds=1).as_numpy_iterator(), key=lambda clip: clip[5])
    expected = sorted(samples[:32_000].reshape(2, -1), key=lambda clip: clip[5])
    np.testing.assert_allclose(clips, expected, atol=1e-6)
    assert "left out 1 sound(s)" in capsys.readouterr().err
