import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import filelock
import keras
import made_up
import numpy as np
import pytest
import tensorflow as tf

from benchmarks.ledger import append_line, read_ledger
from benchmarks.resnet110 import __main__ as command
from benchmarks.resnet110 import stages, twin
from benchmarks.resnet110.stages import Outcome
from benchmarks.resnet110.twin_parts import Momentum, batches
from dbt_tf.data.pipeline.augment import Augmentation
from dbt_tf.training.optimizer import build_optimizer

ROOT = Path(__file__).parents[2]
SCORES = ROOT / "docs" / "results.jsonl"
BASELINE, DBT = (
    replace(trial.recipe(), batch_size=4, shift=1, warmup_steps=1, decay_at=(2, 3), weight_decay=0.1)
    for trial in stages.paper_size()[:2]
)
IMAGES, NOISE = (np.stack([made_up.texture([kind, n], 8, 8) for n in range(6)]) for kind in (6, 7))
LABELS = np.arange(6)


def flags(folder, *more):
    return [f"--samples={folder}", f"--noise={folder / 'noise'}", f"--out={folder / 'out'}", *more]


@pytest.fixture
def small_plan(tmp_path, monkeypatch):
    made_up.write_classes(tmp_path / "cifar100")
    made_up.write_noise(tmp_path / "noise")
    monkeypatch.setattr(stages, "WEIGHT_DECAYS", ("5e-4",))

    def with_steps(steps):
        settings = ("backbone=resnet8", "image_size=8", "shift=1", "batch_size=8", f"steps={steps}")
        monkeypatch.setattr(stages, "SHARED_SETTINGS", settings)

    return with_steps


def test_the_plans_settings_are_those_that_were_committed():
    stored = read_ledger(SCORES)
    assert [stored[trial.name]["recipe"] for trial in stages.paper_size()[:4]] == [
        trial.fingerprint() for trial in stages.paper_size()[:4]
    ]
    waiting = [stages.tuning("2e-3"), *stages.resnet110("1e-4")[:3]]
    assert {trial.name: trial.fingerprint() for trial in waiting} == {
        "resnet110-tuning/cifar100/decay-2e-3/seed-500": "dd1e4752",
        "resnet110/cifar100/baseline/seed-510": "d1206113",
        "resnet110/cifar100/dbt/seed-510": "5a580218",
        "resnet110/cifar100/detection-off/seed-510": "b321d209",
    }


def test_every_arm_gets_the_best_decay_and_each_run_is_made_once(tmp_path, monkeypatch, capsys):
    def train(trial, **_):
        made.append(trial)
        return Outcome(0.6 if trial.recipe().weight_decay == 2e-3 else 0.5, {})

    made = []
    monkeypatch.setattr(command, "_train_experiment", train)
    for name in ("cifar10", "cifar100", "noise"):
        (tmp_path / name).mkdir()
    with filelock.FileLock(tmp_path / "out/resnet110/cifar10/dbt/seed-514.lock"):
        command.main(flags(tmp_path))
    assert "Unfinished: 1 of 25 runs" in capsys.readouterr().out
    command.main(flags(tmp_path))
    assert "Unfinished" not in capsys.readouterr().out

    assert len({trial.name for trial in made}) == len(made) == 29
    assert [trial.split for trial in made] == ["validation"] * 4 + ["test"] * 25
    assert {trial.recipe().weight_decay for trial in made[4:]} == {2e-3}
    assert [trial.arm for trial in made[4:19]] == ["baseline", "dbt", "detection-off"] * 5


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ([], "lacks cifar10"),
        (["--only=*/seed-9"], "matches no run"),
        (["--stage=paper-size"], "was made with other settings than the plan's"),
    ],
)
def test_a_mistake_is_refused_before_any_run(tmp_path, capsys, more, said):
    for name in ("cifar100", "noise", "out"):
        (tmp_path / name).mkdir()
    append_line(tmp_path / "out/scores.jsonl", stages.paper_size()[-1].name, "other", {"test/accuracy": 0.5})
    with pytest.raises(SystemExit, match="2"):
        command.main(flags(tmp_path, *more))
    assert said in capsys.readouterr().err


@pytest.mark.slow
def test_a_tuning_run_stores_only_its_validation_accuracy(tmp_path, small_plan):
    small_plan(steps=2)
    command.main(flags(tmp_path, "--only=*/cifar100/dbt/seed-510"))
    lines = read_ledger(tmp_path / "out/scores.jsonl").values()
    for line, split, method in zip(lines, ("validation", "test"), ("baseline", "dbt"), strict=True):
        run = tmp_path / "out" / line["run"]
        accuracy = json.loads((run / "results.json").read_bytes())["metrics"][f"{split}/top1_accuracy"]
        assert line["scores"] == {f"{split}/accuracy": pytest.approx(accuracy, abs=1e-6)}
        recipe = json.loads((run / "recipe.json").read_bytes())["recipe"]
        assert (recipe["method"], recipe["weight_decay"]) == (method, 5e-4)


def test_the_twin_starts_without_tensorflow(tmp_path):
    # Keras is left out too: this environment may have no other backend for it.
    script = (
        "import sys; sys.modules.update(tensorflow=None, keras=None); "
        "from benchmarks.resnet110.__main__ import main; main()"
    )
    for name in ("cifar100", "noise"):
        (tmp_path / name).mkdir()
    scores = shutil.copy(SCORES, tmp_path)
    made = flags(tmp_path, "--twin", "--stage=paper-size", "--only=*/seed-[01]", f"--scores={scores}")
    assert b"6 of 10 runs are left" in subprocess.check_output(
        [sys.executable, "-c", script, *made], cwd=ROOT
    )


def test_the_twins_optimiser_is_the_products_through_the_whole_schedule():
    weights = [keras.Variable([1.0, -2.0]) for _ in range(2)]
    for weight, optimizer in zip(weights, (Momentum(DBT), build_optimizer(DBT)), strict=True):
        for step in range(4):
            optimizer.apply([tf.constant([0.5, step], "float32")], [weight])
    np.testing.assert_allclose(*(weight.numpy() for weight in weights), rtol=1e-6)


def test_the_twin_makes_the_views_that_the_product_makes():
    image, mean = IMAGES[:1], IMAGES[0].astype(np.float32)
    ours, _ = next(batches(image, LABELS, NOISE, replace(BASELINE, batch_size=300), range(1)))
    augmentation = Augmentation(flip=True, shift=1, fill=tuple(mean.mean(axis=(0, 1))))
    wanted = augmentation(tf.repeat(image, 300, axis=0), [0, 0]).numpy() - mean
    np.testing.assert_allclose(np.unique(ours, axis=0), np.unique(wanted, axis=0), atol=1e-3)


def test_every_method_sees_the_same_epochs_from_any_step():
    recipes = BASELINE, DBT, replace(DBT, method="detection-off")
    plain, *mixed = (list(batches(IMAGES, LABELS, NOISE, x, range(3))) for x in recipes)
    for other in mixed:
        np.testing.assert_equal([(x["labelled"], y) for x, y in other], plain)
    np.testing.assert_equal(list(batches(IMAGES, LABELS, NOISE, DBT, range(2, 3))), mixed[0][2:])
    first, second = np.concatenate([labels for _, labels in plain]).reshape(2, 6).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == LABELS.tolist()


@pytest.mark.exhaustive
def test_the_twin_tunes_then_tests_and_resumes_within_a_run(tmp_path, small_plan, monkeypatch):
    def cut_short(images, labels, noise, recipe, steps):
        if steps.start == 50 and recipe.detects:
            raise KeyboardInterrupt
        return batches(images, labels, noise, recipe, steps)

    small_plan(steps=100)
    arguments = flags(tmp_path, "--twin", "--only=*/cifar100/dbt/seed-510")
    monkeypatch.setattr(twin, "_CHECKPOINTS", 2)
    monkeypatch.setattr(twin, "batches", cut_short)
    with pytest.raises(SystemExit):
        command.main(arguments)
    monkeypatch.setattr(twin, "batches", batches)
    command.main(arguments)
    tuned, tested = read_ledger(tmp_path / "out/scores.jsonl").values()
    assert (tuned["scores"].keys(), tested["resumed_after"]) == ({"validation/accuracy"}, 50)
    assert (tested["twin"], tested["processor"].split()[0]) == ("tensorflow", platform.machine())
    assert tested["scores"]["test/accuracy"] > 0.9
