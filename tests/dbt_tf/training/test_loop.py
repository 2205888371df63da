import itertools
import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from made_up import TINY, face, write_noise
from tasks import task_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dbt_tf
from dbt_tf.reporting.report import refresh_report
from dbt_tf.runs import checkpoints
from dbt_tf.training import loop
from dbt_tf.training.devices import Devices
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.interruption import Interrupted
from experiments import face_ms1mv2


@pytest.fixture(scope="module")
def run(faces, noise):
    def run(out, devices=None, noise=noise, **changes):
        return loop.run("<b>faces</b>", task_of(replace(TINY, **changes), faces, noise), out, devices)

    return run


@pytest.fixture(scope="module")
def finished(run, tmp_path_factory):
    run(out := tmp_path_factory.mktemp("run"), evaluate_every=2)
    refresh_report(out)
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def unfinished(copy):
    """The run as a kill leaves it after its last checkpoint."""
    for name in ("results.json", "inference.keras"):
        (copy / name).unlink()
    return copy


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}


def last_checkpoint(out):
    arrays = dict(np.load(max((out / "checkpoints").iterdir())))
    del arrays["progress"]
    return arrays


def test_the_shipped_model_gives_the_reported_scores(finished, faces, noise):
    metrics = json.loads((finished / "results.json").read_text())["metrics"]
    scores = task_of(TINY, faces, noise).evaluate(keras.saving.load_model(finished / "inference.keras"))
    assert scores.keys() == {f"{s}/accuracy{end}" for s in ("lfw", "validation") for end in ("", "_std")}
    assert {name: metrics[name] for name in scores} == {name: score.value for name, score in scores.items()}
    assert metrics["lfw/accuracy"] > 0.8
    assert f"{100 * metrics['validation/accuracy']:.1f}%" in (finished / "report.html").read_text()


def test_the_folder_records_the_recipe_the_data_and_the_curves(finished):
    recipe = json.loads((finished / "recipe.json").read_text())
    assert (recipe["format"], recipe["examples"], recipe["classes"]) == (2, 56, 14)
    assert recipe["recipe"] == replace(TINY, evaluate_every=2).as_json()
    assert recipe["versions"]["keras"] == keras.__version__
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("lfw/accuracy")] == [2, 4]
    assert [event.step for event in events.Tensors("train/detection_loss")] == [1, 2, 4]


def test_the_report_keeps_text_as_text(finished):
    assert "<h1>&lt;b&gt;faces&lt;/b&gt;</h1>" in (finished / "report.html").read_text()


def test_a_resumed_run_ends_as_the_unbroken_one(run, finished, unfinished):
    max((unfinished / "checkpoints").iterdir()).unlink()
    run(unfinished)
    np.testing.assert_equal(last_checkpoint(unfinished), last_checkpoint(finished))


def test_a_finished_run_without_its_last_checkpoint_is_not_trained_again(run, copy):
    max((copy / "checkpoints").iterdir()).unlink()
    before = contents(copy)
    run(copy)
    assert contents(copy) == before


def test_a_finished_run_without_checkpoints_stays_as_it_is_whatever_the_steps(faces, noise, copy, capsys):
    def command(steps):
        flags = f"--data {faces} --noise {noise} --out {copy} --preset small --set".split()
        face_ms1mv2.EXPERIMENT.main([*flags, *replace(TINY, steps=steps).settings()])

    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    command(steps=4)
    printed = capsys.readouterr()
    assert "stays as it is" in printed.err
    assert "lfw/accuracy" in printed.out
    assert contents(copy) == before
    for steps, message in [(3, "has already made 4 steps"), (6, "cannot train on")]:
        with pytest.raises(SystemExit, match="2"):
            command(steps)
        assert message in capsys.readouterr().err
        assert contents(copy) == before


def test_an_interrupted_longer_run_leaves_the_finished_one(run, finished, copy, noise, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "require_finite", lambda *_: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(Interrupted):
            run(copy, steps=8)
    assert last_checkpoint(copy)["iterations"] == 5
    for file in filter(Path.is_file, finished.iterdir()):
        assert (copy / file.name).read_bytes() == file.read_bytes(), file.name
    inputs = [noise / "000.png"]
    assert dbt_tf.load(copy).predict(inputs) == dbt_tf.load(finished).predict(inputs)
    longer = run(copy, steps=8)
    assert (longer.results["steps"], longer.recipe.steps) == (8, 8)


def test_other_settings_data_or_fewer_steps_are_refused_and_nothing_is_lost(run, finished, copy, tmp_path):
    for changes, message in [
        ({"seed": 1}, "seed was 0, now 1"),
        ({"noise": write_noise(tmp_path / "other", 30)}, r"other --noise \(noise examples was 38, now 29\)"),
        ({"steps": 3}, "has already made 4 steps"),
    ]:
        with pytest.raises(InputError, match=message):
            run(copy, **changes)
    for name in ("recipe.json", "results.json", "inference.keras"):
        assert (copy / name).read_bytes() == (finished / name).read_bytes()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, finished, unfinished, capsys):
    content = bytearray((newest := max((unfinished / "checkpoints").iterdir())).read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    (unfinished / "checkpoints/.draft-step-0000000006.npz").write_text("left by a kill")
    run(unfinished)
    assert f"warning: {newest}: damaged" in capsys.readouterr().err
    np.testing.assert_equal(last_checkpoint(unfinished), last_checkpoint(finished))
    assert min(path.name for path in newest.parent.iterdir()) == f"damaged-{newest.name}"


def test_without_a_whole_checkpoint_or_in_a_newer_format_nothing_is_touched(run, copy):
    for path in (copy / "checkpoints").iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="No whole checkpoint is left"):
        run(copy)
    assert (copy / "results.json").exists()
    (copy / "recipe.json").write_text('{"format": 3, "recipe": {}, "fingerprints": {}}')
    with pytest.raises(InputError, match="format 3 by a newer dbt-tf"):
        run(copy)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_disk_is_named_and_leaves_the_checkpoints_whole(run, finished, copy, monkeypatch):
    monkeypatch.setattr(checkpoints, "tidy", lambda *_: None)
    (copy / "checkpoints/.draft-step-0000000006.npz").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space left on device: .*step-0000000006\.npz"):
        run(copy, steps=6)
    assert len(list((copy / "checkpoints").iterdir())) == 2
    np.testing.assert_equal(last_checkpoint(copy), last_checkpoint(finished))
    assert (copy / "results.json").read_bytes() == (finished / "results.json").read_bytes()


def test_a_disk_without_room_for_the_run_is_refused_before_a_step(run, finished, copy, tmp_path, monkeypatch):
    checkpoint = max((finished / "checkpoints").iterdir()).stat().st_size
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2.5 * checkpoint))
    with pytest.raises(InputError, match="more for checkpoints and models, but its disk has"):
        run(tmp_path / "new")
    assert not (tmp_path / "new/recipe.json").exists()
    assert run(copy, steps=5).results["steps"] == 5  # it has two of its checkpoints already


def test_the_device_is_read_only_to_log_score_or_save(run, tmp_path, monkeypatch):
    read = []

    class Loss:
        def __init__(self, step):
            self.step = step

        def __float__(self):
            read.append(self.step)
            return 1.0

    steps = itertools.count(1)
    logs = ({"loss": Loss(step), "accuracy": 1.0} for step in steps)
    monkeypatch.setattr(loop, "step_function", lambda *_: lambda _: next(logs))
    run(tmp_path, steps=23, log_every=10, evaluate_every=14, checkpoint_every=16)
    assert read == [1, 10, 14, 16, 20, 23]


def test_a_run_that_diverges_stops_and_keeps_its_last_good_checkpoint(run, tmp_path):
    with pytest.raises(InputError, match=r"by step \d\. .* lower learning_rate"):
        run(tmp_path, method="baseline", learning_rate=1e30, checkpoint_every=1)
    assert all(np.isfinite(array).all() for array in last_checkpoint(tmp_path).values())
    assert not (tmp_path / "results.json").exists()


@pytest.mark.exhaustive
def test_two_devices_train_and_resume_with_a_background_class(run, two_devices, tmp_path):
    options = {"method": "dbt+background-class", "devices": Devices(two_devices), "backbone": "sphere_small"}
    run(tmp_path, steps=2, **options)
    early = keras.saving.load_model(tmp_path / "inference.keras")
    trained = run(tmp_path, **options)
    late = keras.saving.load_model(tmp_path / "inference.keras")
    assert last_checkpoint(tmp_path)["iterations"] == 4
    assert [step for step, _ in trained.report_data.curves["train/loss"]] == [1, 2, 3, 4]
    assert not np.allclose(early(face(0, 0)[None]), late(face(0, 0)[None]))
