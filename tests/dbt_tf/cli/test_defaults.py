"""With no flags, the answers are right, and the scores are honest."""

import itertools
import json
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from made_up import face, save, texture

import dbt_tf
from dbt_tf.data.formats.images import resize
from dbt_tf.data.layouts import Choices
from dbt_tf.recipes import defaults
from dbt_tf.training.own_data import preset_to_compare, preset_to_train, shared_job

TINY = "split=1 batch_size=4 head_width=4"


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    keras.utils.set_random_seed(0)
    stack = [keras.layers.Conv2D(8, 3, activation="relu") for _ in range(4)]
    keras.Sequential([keras.Input((16, 16, 3)), *stack]).save(
        path := tmp_path_factory.mktemp("tiny") / "a.keras"
    )
    return path


@pytest.mark.parametrize(
    ("settings", "noise", "method", "preset"),
    [
        ([], (), None, "pretrained"),
        (["image_size=224", "gate_score=knn"], (), None, "pretrained"),
        (["split=block2"], "noise", None, "pretrained"),
        ([], (), "baseline", "small"),
        (["Steps = 30"], (), None, "small"),
        (["flip=false"], (), None, "small"),
        (["backbone=resnet8"], (), None, "small"),
        (["gate_score=detector"], (), None, "small"),
    ],
)
def test_train_takes_a_pretrained_network_unless_training_is_asked_for(settings, noise, method, preset):
    chosen = preset_to_train(shared_job("photos", None, noise, Choices(), settings), None, method)
    assert (chosen.name, "implies --preset small" in chosen.remark) == (preset, preset == "small")


def test_a_config_json_in_the_working_directory_is_no_backbone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    job = shared_job("photos", None, (), Choices(), ["steps=30"])
    assert preset_to_train(job, None, None).name == preset_to_compare(job, None).name == "small"
    named = shared_job("photos", None, (), Choices(), [], backbone=".")
    assert preset_to_compare(named, None).name == "finetune"


def test_without_the_hub_the_error_names_the_small_preset(dbt, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    assert "--preset small needs no download" in dbt(f"train {photos} --out {tmp_path}/run", fails=2).err
    assert not (tmp_path / "run").exists()


def test_no_preset_mirrors_or_gates_by_a_head_that_has_seen_only_made_up_noise():
    for name in defaults.PRESETS:
        assert not defaults.preset_for(name, is_sound=False).flip
        assert all(defaults.preset_for(name, is_sound).gate != "detector" for is_sound in (False, True))


@pytest.mark.slow
def test_left_and_right_arrows_are_two_classes(tmp_path):
    arrow = np.zeros((16, 16, 3))
    arrow[7:9, 2:14] = 200
    for step in range(5):
        arrow[[7 - step, 8 + step], 2 + step] = 200
    for number in range(30):
        for name, pixels in {"left": arrow, "right": arrow[:, ::-1]}.items():
            save(tmp_path / f"data/{name}/{number}.png", pixels + texture([number, len(name)]) // 5)
    model = dbt_tf.train(tmp_path / "data", tmp_path / "run", method="baseline", settings={"steps": 150})
    assert model.scores["validation/top1_accuracy"] == 1


def test_every_file_is_scored_by_a_model_that_never_saw_it(dinov2, tmp_path):
    """The classes are arbitrary, so they can be learnt by heart, and only so."""
    for number in range(30):
        save(tmp_path / f"data/{number % 3}/{number}.png", face(number, 0))
    model = dbt_tf.train(tmp_path / "data", tmp_path / "run", backbone=dinov2)
    assert model.scores["validation/top1_accuracy"] < 0.6
    assert all(row["label"] == Path(row["file"]).parent.name for row in model.predict(tmp_path / "data"))
    assert len(read(tmp_path / "run/gate.json")["probes"]["real"]["mahalanobis"]) == 30


def test_folds_of_whole_groups_set_a_threshold_that_holds_for_a_new_group(dinov2, tmp_path):
    """Each scene has its own pattern of light, which a threshold from the same scenes would refuse."""

    def write(folder, scenes):
        for scene, label, shot in np.ndindex(scenes, 2, 3):
            cast = texture([len(folder), scene], 4, 4).repeat(4, 0).repeat(4, 1)
            save(
                tmp_path / f"{folder}/{label}/scene{scene}_{shot}.png",
                0.7 * face(label, 10 * scene + shot) + 0.3 * cast,
            )

    write("data", 10)
    write("new", 20)
    accepted = {}
    for group in (None, r"scene(\d+)"):
        model = dbt_tf.train(tmp_path / "data", tmp_path / f"run{bool(group)}", backbone=dinov2, group=group)
        accepted[bool(group)] = model.evaluate(labelled=tmp_path / "new")["labelled/accepted"]
    assert accepted[False] < 0.7 < 0.85 < accepted[True], accepted


def test_names_that_recur_across_classes_are_held_out_whole_and_widen_the_interval(dbt, dinov2, tmp_path):
    """The last group has the two classes the other way round, which only its own files could teach."""
    for (group, name), label, shot in itertools.product(
        enumerate(["ann", "bo", "cy", "di"]), (0, 1), range(5)
    ):
        save(tmp_path / f"data/{label}/{name}_{shot}.png", face(label ^ (name == "di"), 10 * group + shot))
    command = f"train {tmp_path}/data --backbone {dinov2} --out {tmp_path}"
    for _ in range(2):  # the second time, the run has them
        assert dbt(f"{command}/found").err.count("Found 4 groups in the files' names: ann, bo, cy, di.") == 1
    assert "Found" not in dbt(f"{command}/given --group /([a-z]+)_").err
    assert "Found" not in dbt(f"{command}/files --group .*").err
    found, given, files = (read(tmp_path / f"{x}/results.json") for x in ("found", "given", "files"))
    assert (found["metrics"], found["intervals"]) == (given["metrics"], given["intervals"])
    assert (
        found["intervals"]["validation/top1_accuracy"][0]
        < 0.1
        < files["intervals"]["validation/top1_accuracy"][0]
    )
    answers = [dbt_tf.load(tmp_path / x).predict(tmp_path / "data") for x in ("found", "files")]
    assert [row["confidence"] for row in answers[0]] == [row["confidence"] for row in answers[1]]


def test_a_class_of_one_file_trains_and_is_not_scored(dbt, photos, dinov2, tmp_path):
    data = shutil.copytree(photos / "train", tmp_path / "data")
    save(data / "rare/0.png", face(9, 0))
    assert "1 file(s) are not scored" in dbt(f"train {data} --backbone {dinov2} --out {tmp_path}/run").err
    assert dbt_tf.load(tmp_path / "run").predict(data / "rare")[0]["label"] == "rare"


def test_a_wrong_label_heads_the_reports_list(photos, noise, dinov2, tmp_path):
    data = shutil.copytree(photos / "train", tmp_path / "data")
    save(data / "class0/misfiled.png", face(1, 77))
    model = dbt_tf.train(data, tmp_path / "run", backbone=dinov2, noise=noise)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert re.findall(r"<small>(.*?)</small>", page)[0] == "class0/misfiled.png"
    assert "Next: check the labels" in page
    assert f"<li>split={read(tmp_path / 'run/head.json')['split']}</li>" in page
    rows = model.predict([data / "class1/0.png", noise / "000.png"], early_exit=True)
    assert [row["accepted"] for row in rows] == [True, False]


def test_a_doubtful_sound_comes_with_a_player(speakers, whisper, tmp_path):
    data = shutil.copytree(speakers, tmp_path / "data")
    (data / "s2/0.wav").rename(data / "s0/misfiled.wav")
    dbt_tf.train(data, tmp_path / "run", backbone=whisper)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert re.search(
        r'<audio controls src="data:audio/mpeg;base64,[^"]{1000,}"></audio>\s*<figcaption>s0, taken for s2',
        page,
    )


def test_labelled_data_that_the_gate_refuses_is_reported_so(frozen_photo_run, photos, tmp_path):
    model = dbt_tf.load(shutil.copytree(frozen_photo_run, tmp_path / "run"))
    data = shutil.copytree(photos / "test", tmp_path / "data")
    for number in range(12):
        save(data / f"class0/other{number}.png", texture(number))
    rows, scores = model.predict(data), model.evaluate(labelled=data)
    accepted = [row for row in rows if row["accepted"]]
    assert scores["labelled/accepted"] == len(accepted) / 24 <= 0.5
    assert scores["labelled/top1_accuracy"] < scores["labelled/accuracy_of_accepted"] == 1


def test_a_trial_cannot_be_lengthened_far_past_its_schedule(dbt, photos, tiny, tmp_path):
    command = f"train {photos} --backbone {tiny} --method baseline --out {tmp_path} --set batch_size=4"
    assert "--method baseline implies --preset small" in dbt(f"{command} steps=10").err
    assert (
        "falls from step 7 on, so it would learn little. Choose a new --out"
        in dbt(f"{command} steps=100", fails=2).err
    )
    assert "resuming after step 10" in dbt(f"{command} steps=12").err


def blurry_noise(folder):
    for number in range(60):
        save(folder / f"{number:02d}.png", texture([7, number], 4, 4))
    return folder


@pytest.mark.slow
def test_a_head_that_learnt_blur_alone_never_stops_blurred_inputs(dbt, tiny, tmp_path):
    for number in range(120):
        save(tmp_path / f"data/{number % 2}/{number}.png", texture([8, number]))
    noise, run = blurry_noise(tmp_path / "noise"), tmp_path / "run"
    command = (
        f"train {tmp_path}/data --backbone {tiny} --noise {noise} --set {TINY} steps=200 learning_rate=0.01"
    )
    assert (
        "warning: The detector relies on blur"
        in dbt(f"{command} check_head=false --out {tmp_path}/unchecked").err
    )
    assert "relies on blur, so it was refitted" in dbt(f"{command} gate_score=detector --out {run}").err

    soft = [
        resize(texture([9, number]), 4, 4) for number in range(100)
    ]  # new real images, from a poor camera

    def stopped(folder):
        return np.mean(
            [bool(row["stopped_at"]) for row in dbt_tf.load(folder).predict(soft, early_exit=True)]
        )

    assert stopped(run) < 0.2 < 0.8 < stopped(tmp_path / "unchecked")


@pytest.mark.parametrize("kind", ["blurred_real", "shrunk_training_noise"])
def test_a_head_that_still_leans_on_a_shortcut_is_no_gate(photo_run, photos, tmp_path, kind):
    run, files = shutil.copytree(photo_run, tmp_path / "run"), photos / "test"
    (run / "head.json").write_text(json.dumps(read(run / "head.json") | {"leans_on": [kind]}))
    gate = read(run / "gate.json")
    gate["probes"]["blurred_real"]["detector"] = [-1000]
    (run / "gate.json").write_text(json.dumps(gate))
    model = dbt_tf.load(run)
    assert model.predict(files) == model.predict(files, gate_score="softmax")
    model.save(tmp_path / "saved")
    assert read(tmp_path / "saved/gate.json")["score"] == "softmax"
    assert "Its gate, the maximum softmax score" in (tmp_path / "saved/report.html").read_text("utf-8")
    if kind == "blurred_real":
        assert not model.predict(texture(0), early_exit=True)[0]["stopped_at"]
        assert dbt_tf.load(photo_run).predict(texture(0), early_exit=True)[0]["stopped_at"]
    else:
        with pytest.raises(ValueError, match="relies on a shortcut"):
            model.predict(files, early_exit=True)
