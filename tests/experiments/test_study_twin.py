import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import made_up
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf.data.pipeline.augment import Augmentation
from dbt_tf.training.optimizer import build_optimizer
from experiments.study import plan
from experiments.study.ledger import Ledger
from experiments.study.twin import __main__ as twin
from experiments.study.twin import running
from experiments.study.twin.training import Momentum, batches

ROOT = Path(__file__).parents[2]
BASELINE, DBT = (
    replace(trial.recipe(), batch_size=4, shift=1, warmup_steps=1, decay_at=(2, 3), weight_decay=0.1)
    for trial in plan.PAPER_SIZE.named("*/seed-0")
)
IMAGES, NOISE = (np.stack([made_up.texture([kind, n], 8, 8) for n in range(6)]) for kind in (6, 7))
LABELS = np.arange(6)


def test_it_starts_without_tensorflow(tmp_path):
    # Keras is left out too: this environment may have no other backend for it.
    script = (
        "import sys; sys.modules.update(tensorflow=None, keras=None); "
        "from experiments.study.twin.__main__ import main; main()"
    )
    flags = [f"--samples={tmp_path}", f"--noise={tmp_path}", f"--out={tmp_path}", "--only=*/seed-[01]"]
    scores = shutil.copy(ROOT / "docs" / "results.jsonl", tmp_path)
    command = [sys.executable, "-c", script, "paper-size", f"--scores={scores}", *flags]
    assert b"CIFAR-100, ResNet-110" in subprocess.check_output(command, cwd=ROOT)


def test_its_optimiser_is_the_products_through_the_whole_schedule():
    weights = [keras.Variable([1.0, -2.0]) for _ in range(2)]
    for weight, optimizer in zip(weights, (Momentum(DBT), build_optimizer(DBT)), strict=True):
        for step in range(4):
            optimizer.apply([tf.constant([0.5, step], "float32")], [weight])
    np.testing.assert_allclose(*(weight.numpy() for weight in weights), rtol=1e-6)


def test_it_makes_the_views_that_the_product_makes():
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
def test_the_command_tunes_then_tests_and_resumes_within_a_run(tmp_path, monkeypatch):
    def small(stage, arms, *more):
        settings = ("backbone=resnet8", "image_size=8", "shift=1", "batch_size=8", "steps=100", *more)
        block = replace(stage.blocks[0], problem=replace(stage.blocks[0].problem, settings=settings))
        return replace(stage, blocks=[replace(block, arms=block.arms[:arms], contrasts=())])

    def command():
        flags = {"samples": tmp_path, "noise": noise, "scores": tmp_path / "s.jsonl", "out": tmp_path / "out"}
        twin.main(["resnet110", "--only", "*/dbt/seed-510", *(f"--{k}={v}" for k, v in flags.items())])

    def cut_short(*args):
        if args[-1].start == 50 and args[-2].detects:
            raise KeyboardInterrupt
        return batches(*args)

    made_up.write_classes(tmp_path / "cifar100")
    noise, tuning = made_up.write_noise(tmp_path / "noise"), small(plan.TUNING, 1, "validation_share=0.2")
    monkeypatch.setitem(plan.STAGES, "resnet110", replace(small(plan.RESNET110, 2), tuning=tuning))
    monkeypatch.setattr(running, "_CHECKPOINTS", 2)
    monkeypatch.setattr(running, "batches", cut_short)
    with pytest.raises(SystemExit):
        command()
    monkeypatch.setattr(running, "batches", batches)
    command()
    tuned, tested = Ledger.read(tmp_path / "s.jsonl").lines.values()
    assert (tuned["scores"].keys(), tested["resumed_after"]) == ({"validation/accuracy"}, 50)
    assert (tested["twin"], tested["processor"].split()[0]) == ("tensorflow", platform.machine())
    assert tested["scores"]["test/accuracy"] > 0.9
