"""A run reads all its images of 16 bits with the white level of its training files."""

import json
import shutil

import cv2
import numpy as np
import pytest
from made_up import texture
from tasks import task_of

import dbt_tf
from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.inputs import open_inputs
from dbt_tf.data.noise import sets
from dbt_tf.gating.feeds import feed_of
from dbt_tf.runs.folder import RunFolder

LEVELS = {"dark": 200, "dim": 1000, "bright": 4000}  # of a 12-bit camera
FLAGS = {"preset": "small", "method": "baseline", "settings": {"steps": 150, "batch_size": 8, "jitter": 0}}


def write(path, level, seed, hot=False):
    values = (level * (0.5 + texture([level, seed])[..., 0] / 510)).astype(np.uint16)
    if hot:
        values[5, 5] = 65_535
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), values)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("white")
    for name, level in LEVELS.items():
        for seed in range(10):
            write(root / f"data/{name}/{seed}.png", level, seed, hot=seed < 3)
            write(root / f"hot/{name}/{seed}.png", level, 10 + seed, hot=True)
            write(root / f"plain/{name}/{seed}.png", level, 10 + seed)
            write(root / f"noise/{name}{seed}.png", 4000, 100 + level + seed, hot=True)
    dbt_tf.train(root / "data", out=root / "run", **FLAGS)
    return root


def recipe_of(run):
    return RunFolder(run).description().recipe


def test_a_hot_pixel_changes_neither_white_nor_a_label(root):
    assert recipe_of(root / "run").white == 4095
    model = dbt_tf.load(root / "run")
    hot, plain = ([row["label"] for row in model.predict(root / name)] for name in ("hot", "plain"))
    assert hot == plain == sorted([*LEVELS] * 10)
    assert model.evaluate(labelled=root / "hot")["labelled/top1_accuracy"] == 1


@pytest.mark.parametrize("most_screened", [0, 1000])
def test_the_training_files_and_the_noise_are_read_with_it(root, monkeypatch, most_screened):
    monkeypatch.setattr(sets, "MOST_SCREENED", most_screened)
    recipe = recipe_of(root / "run").changed({"method": "dbt"})
    task = task_of(recipe, root / "data", root / "noise")
    train = task.data.train
    for rows in (train.rows.select(np.flatnonzero(train.labels == 0)), task.noise.train, task.noise.held_out):
        for size in (recipe.image_size, 8):  # from memory, and from the files
            means = rows.load(range(len(rows)), size).mean(axis=(1, 2, 3))
            np.testing.assert_allclose(means, 255 * 0.75 * 4000 / 4095, atol=8)


def test_a_run_that_stored_no_white_still_judges_each_file(root, tmp_path):
    run = shutil.copytree(root / "run", tmp_path / "run")
    dbt_tf.train(root / "data", out=run, **FLAGS)
    stored = json.loads((run / "recipe.json").read_text())
    del stored["recipe"]["white"]
    (run / "recipe.json").write_text(json.dumps(stored))
    dbt_tf.train(root / "data", out=run, **FLAGS)
    assert recipe_of(run).white == 0
    pixels = open_inputs(root / "hot/bright/0.png", feed_of(recipe_of(run)).intake).rows.decode(0)
    np.testing.assert_array_equal(pixels, ImageFiles(root, ["hot/bright/0.png"]).decode(0))
    assert np.median(pixels) < 16
