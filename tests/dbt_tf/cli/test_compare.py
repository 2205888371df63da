import json
import shutil

import numpy as np
import pytest

from dbt_tf.cli.main import main

pytestmark = pytest.mark.slow

METHODS = ["baseline", "dbt", "background-class", "outlier-exposure", "detection-off"]
METRIC = "validation/top1_accuracy"


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def command(photos, noise):
    flags = f"--outside {noise} --set steps=3 batch_size=4 --seeds 2 --methods dbt"
    return lambda out: f"compare {photos} --out {out} {flags}"


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    main(command(out := tmp_path_factory.mktemp("comparison")).split())
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_results_are_those_of_every_run(dbt, finished):
    results = read(finished / "results.json")
    scores = {
        method: [read(finished / method / f"seed-{x}/results.json")["metrics"][METRIC] for x in (0, 1)]
        for method in ("dbt", "baseline")
    }
    difference = results["differences"][METRIC]["dbt - baseline"]
    assert difference["by_seed"] == pytest.approx(np.subtract(*scores.values()))
    out = dbt(f"report {finished}").out
    assert results["verdict"] in " ".join(out.split())
    assert "dbt, detector" in out
    assert "baseline, maximum softmax" in out


def test_by_default_five_methods_get_five_seeds(dbt, photos, tmp_path):
    plan = json.loads(dbt(f"compare {photos} --out {tmp_path} --dry-run").out)
    assert (plan["methods"], plan["seeds"]) == (METHODS, 5)


def test_a_cut_off_comparison_says_so_and_resumes_with_the_missing_run_alone(dbt, command, finished, copy):
    shutil.rmtree(copy / "dbt/seed-1")
    (copy / "results.json").unlink()
    assert "Unfinished: 1 of 2 seeds" in dbt(f"report {copy}").out
    assert not (copy / "results.json").exists()
    assert dbt(command(copy)).err.count("step 3/3") == 1
    assert read(copy / "results.json")["scores"] == read(finished / "results.json")["scores"]


def test_no_seed_is_dropped_and_no_run_is_left_unpaired(dbt, command, copy):
    assert "holds a run with other settings" in dbt(command(copy).replace("steps=3", "steps=4"), fails=2).err
    shutil.copytree(copy / "dbt/seed-1", copy / "dbt/seed-2")
    assert "would bias the verdict" in dbt(command(copy), fails=2).err
    assert (copy / "results.json").exists()
