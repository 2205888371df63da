import json
import os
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

from benchmarks import resnet110
from benchmarks.resnet110 import batches
from dbt_tf.data.pipeline.augment import Augmentation

TINY = {"backbone": "resnet8", "image_size": 8, "shift": 1, "batch_size": 4, "precision": "float32"}
SHORT = TINY | {"steps": 4, "checkpoint_every": 2, "warmup_steps": 1, "decay_at": (2, 3)}
DBT = replace(resnet110.RECIPE, **SHORT)
BASELINE = replace(DBT, method="baseline")
IMAGES, NOISE = (np.stack([made_up.texture([kind, n], 8, 8) for n in range(6)]) for kind in (6, 7))
LABELS = np.arange(6)


@pytest.fixture
def flags(tmp_path):
    shutil.copytree(
        made_up.write_classes(tmp_path / "cifar100") or tmp_path / "cifar100", tmp_path / "cifar10"
    )
    made_up.write_noise(tmp_path / "noise")
    return [f"--samples={tmp_path}", f"--noise={tmp_path / 'noise'}", f"--out={tmp_path / 'out'}"]


def test_the_schedule_is_hes_at_a_fifth_of_the_steps():
    assert (resnet110.RECIPE.steps, resnet110.RECIPE.decay_at) == (12_800, (6_400, 9_600))


def test_every_arm_gets_the_best_decay_and_only_tuning_has_validation_data(flags, monkeypatch, capsys):
    def train(seed, data, noise, checkpoints, **settings):
        made.append((data.name, settings))
        return 0.5 + 0.1 * (settings["weight_decay"] == 2e-3) + (settings["method"] == "dbt") * seed / 5000

    made = []
    monkeypatch.setattr(resnet110, "train", train)
    for _ in range(2):
        resnet110.main(flags)
    assert "dbt against detection-off: +10.24 ± 0.04, better" in capsys.readouterr().out
    assert ["validation_share" in settings for _, settings in made] == [True] * 8 + [False] * 25
    assert {settings["weight_decay"] for _, settings in made[8:]} == {2e-3}
    assert [name for name, _ in made] == ["cifar100"] * 23 + ["cifar10"] * 10


def test_it_makes_the_views_that_the_experiment_makes():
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


def test_the_decay_is_in_the_gradient_of_every_weight():
    model = resnet110.compiled(replace(DBT, weight_decay=0.1), classes=6)
    squares = sum(float(np.square(x.numpy()).sum()) for x in model.trainable_weights)
    assert float(sum(model.losses)) == pytest.approx(0.05 * squares)


@pytest.mark.slow
def test_a_run_that_is_cut_short_ends_with_the_same_weights(flags, tmp_path, monkeypatch):
    def cut_short(*arguments):
        if arguments[-1].start:
            raise KeyboardInterrupt
        return batches(*arguments)

    def weights(folder):
        keras.utils.set_random_seed(0)
        resnet110.train(0, tmp_path / "cifar100", tmp_path / "noise", tmp_path / folder, **SHORT)
        model = resnet110.compiled(DBT, len(list((tmp_path / "cifar100/train").iterdir())))
        model.load_weights(next((tmp_path / folder).iterdir()))
        return np.concatenate([x.ravel() for x in model.get_weights()])

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(resnet110, "batches", cut_short)
        weights("resumed")
    np.testing.assert_allclose(weights("resumed"), weights("whole"), atol=1e-5)


@pytest.mark.slow
def test_it_trains_on_jax_without_tensorflow(flags, tmp_path):
    pytest.importorskip("jax")
    script = f"""
import dataclasses, sys
sys.modules.update(tensorflow=None)
from benchmarks import resnet110 as plan
plan.RECIPE = dataclasses.replace(plan.RECIPE, **{SHORT | {"precision": "mixed_bfloat16", "steps": 2}})
plan.WEIGHT_DECAYS, plan.SEEDS, plan.METHODS = (1e-4, 1e-3), range(2), {{"cifar100": ("baseline", "dbt")}}
plan.main()
"""
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run(
        [sys.executable, "-c", script, *flags], cwd=Path(__file__).parents[2], env=environment, check=True
    )
    results = json.loads((tmp_path / "out/cifar100/results.json").read_bytes())
    assert len(results["scores"]["accuracy"]["dbt"]["by_seed"]) == 2
