import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from commands import run
from scipy import stats

import dbt_tf

ARMS = {"baseline": {}, "good": {"gain": 0.1}, "bad": {"gain": -0.1}}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trial(seed, gain=0.0, unused=None):
    """The arms of a seed share their luck only if the study has seeded NumPy."""
    accuracy = 0.5 + gain + 0.2 * np.random.rand() + 0.02 * gain * seed  # noqa: NPY002
    return {"accuracy": np.float32(accuracy), "loss": 3 - 3 * accuracy}


def test_the_arms_are_paired_and_the_intervals_allow_for_their_number():
    summary = dbt_tf.study(trial, ARMS, seeds=4)
    assert summary.verdict.startswith("Better than baseline: good.")
    values = {arm: [row["accuracy"] for row in summary.rows if row["arm"] == arm] for arm in ARMS}
    found = json.loads(Path("study/results.json").read_text())["differences"]
    expected = stats.ttest_rel(values["good"], values["baseline"]).confidence_interval(0.975)
    assert found["accuracy"]["good - baseline"]["interval"] == pytest.approx(expected)
    assert [found[x][f"{y} - baseline"]["finding"] for x in found for y in ("good", "bad")] == [
        "better",
        "worse",
    ] * 2
    rows = list(csv.DictReader(Path("study/rows.csv").read_text().splitlines()))
    assert [(x["arm"], int(x["seed"]), float(x["loss"])) for x in rows] == [
        (x["arm"], x["seed"], x["loss"]) for x in summary.rows
    ]
    assert len(rows) == 12
    assert "Better than baseline: good" in summary.report.read_text(encoding="utf-8")
    assert dbt_tf.study(trial, ARMS, seeds=4, metric="loss").verdict.startswith("Better than baseline: good.")


def test_a_study_resumes_and_grows_but_drops_and_confuses_nothing():
    def counted(seed, **arm):
        calls.append((seed, arm))
        if len(calls) == 5:
            raise KeyboardInterrupt
        return trial(seed, **arm)

    calls = []
    with pytest.raises(KeyboardInterrupt):
        dbt_tf.study(counted, ARMS, seeds=2)
    assert "Unfinished: 1 of 2 seeds" in run("dbt_tf report study")
    assert not Path("study/results.json").exists()
    grown = dbt_tf.study(counted, ARMS | {"new": {"gain": 0.2}}, seeds=3)
    assert len(calls) == len(grown.rows) + 1 == 13
    mistakes = {
        "had the arguments": (ARMS | {"good": {"gain": 0.3}, "new": {"gain": 0.2}}, 3),
        "bias": (ARMS, 3),
    }
    for said, (arms, seeds) in [*mistakes.items(), ("bias", (ARMS | {"new": {"gain": 0.2}}, 2))]:
        with pytest.raises(ValueError, match=said):
            dbt_tf.study(counted, arms, seeds=seeds)
    assert len(calls) == 13
    assert Path("study/results.json").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"arms": {"baseline": {}}}, "two or more"),
        ({"arms": {"a": {}, "../b": {}}}, "cannot name a folder"),
        ({"arms": {"a": {}, "A": {}}}, "cannot name a folder"),
        ({"arms": {"a": {}, "b": {"gian": 1}}}, "cannot take the arm 'b'"),
        ({"arms": {"a": {}, "b": {"unused": keras.optimizers.SGD()}}}, "within the trial"),
        ({"arms": {"a": {}, "b": {"unused": lambda: 0}}}, "within the trial"),
        ({"seeds": 1}, "2 or more"),
        ({"seeds": [1, 1]}, "different seeds"),
        *(
            ({"metric": name}, "lower_is_better")
            for name in ("luck", "false_accept_rate", "fpr_at_95_recall", "accuracy_drop", "error_auroc")
        ),
    ],
)
def test_a_mistake_is_refused_before_any_trial(arguments, said):
    with pytest.raises(ValueError, match=said):
        dbt_tf.study(trial, **{"arms": ARMS, **arguments})
    assert not Path("study").exists()


def test_a_wrong_metric_shows_after_one_trial_which_is_kept():
    with pytest.raises(ValueError, match="gave only accuracy, loss"):
        dbt_tf.study(trial, ARMS, metric="val_accuracy")
    assert len(list(Path("study/trials").rglob("*.json"))) == 1
    with pytest.raises(ValueError, match="return_dict=True"):
        dbt_tf.study(lambda seed, **_: [0.3, 0.9], ARMS, out="other")


def test_the_joint_loss_decides_nothing_and_a_metric_of_one_arm_stays_in_the_rows():
    def joint(seed, gain=0.0):
        own = trial(seed, gain)
        return own | {"classification_loss": own["loss"]} | ({"detection_loss": 0.1} if gain else {})

    with pytest.raises(ValueError, match="Take the classification_loss"):
        dbt_tf.study(joint, ARMS, metric="loss")
    summary = dbt_tf.study(joint, ARMS, metric="classification_loss")
    assert summary.results["differences"]["loss"]["good - baseline"]["finding"] == "no verdict"
    assert summary.rows[-1]["detection_loss"] == 0.1
    assert "nan ±" not in summary.report.read_text(encoding="utf-8")


def test_there_is_no_verdict_on_a_constant_on_chance_or_on_a_diverged_arm():
    assert dbt_tf.study(lambda seed, **_: 0.1, ARMS, out="same").finding == "no verdict"
    assert "nothing was learned" in dbt_tf.study(trial, ARMS, chance=0.75, out="guessed").verdict
    arms = {"baseline": {}, "diverged": {"gain": float("nan")}, "same": {"unused": keras.losses.Huber()}}
    for _ in range(2):
        summary = dbt_tf.study(trial, arms)
    assert "no verdict on diverged" in summary.verdict
    assert "same has the very same values" in summary.verdict
    assert "NaN" not in Path("study/results.json").read_text()


def test_a_diverged_arm_does_not_hide_that_the_others_only_guess():
    arms = ARMS | {"diverged": {"gain": float("nan")}}
    assert dbt_tf.study(trial, arms, chance=0.75).finding == "no verdict"


def test_an_arms_arguments_are_fresh_for_each_seed_and_known_by_all_their_attributes(capsys):
    class Focal(keras.Loss):
        def __init__(self, gamma):
            super().__init__()
            self.gamma = gamma

    def popping(seed, config, loss=None):
        return {"accuracy": config.pop("gain", 0.0) + seed / 10, "by_class": [0.1, 0.2]}

    arms = {"a": {"config": {}}, "b": {"config": {"gain": 0.5}, "loss": Focal(0)}}
    assert [x["accuracy"] for x in dbt_tf.study(popping, arms, seeds=2).rows] == [0, 0.1, 0.5, 0.6]
    assert "its by_class is no single number" in capsys.readouterr().err
    with pytest.raises(ValueError, match="had the arguments"):
        dbt_tf.study(popping, arms | {"b": arms["b"] | {"loss": Focal(3)}}, seeds=2)


def test_the_users_precision_outlasts_each_trial():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        summary = dbt_tf.study(
            lambda seed, **_: keras.config.dtype_policy().name == "mixed_float16", ARMS, seeds=2
        )
    finally:
        keras.config.set_dtype_policy("float32")
    assert {row["accuracy"] for row in summary.rows} == {1}


@pytest.mark.slow
def test_it_runs_on_jax_without_tensorflow():
    script = """
import sys
sys.modules.update(tensorflow=None, cv2=None, sklearn=None)
import dbt_tf, keras
trial = lambda seed, gain=0: keras.random.uniform(()) / 2 + gain * (1 + seed / 100)
print(dbt_tf.study(trial, {"a": {}, "b": {"gain": 0.2}}, seeds=3).finding)
"""
    pytest.importorskip("jax")
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"KERAS_BACKEND": "jax"}
    )
    assert printed.strip() == b"better"
