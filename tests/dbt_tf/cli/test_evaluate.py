import errno
import json
import os
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
from made_up import TINY, write_ijb, write_ytf
from onnx import TensorProto, helper
from sklearn.metrics import roc_auc_score

import dbt_tf
from dbt_tf.data.folders import ImageFolder


def metrics(out):
    return {line.split()[0]: float(line.split()[1]) for line in out.splitlines() if line.startswith("  ")}


@pytest.mark.slow
def test_a_gates_auroc_is_that_of_its_predictions_and_joins_the_report(
    dbt, face_run, photos, noise, tmp_path
):
    run = shutil.copytree(face_run, tmp_path / "run")
    found = metrics(dbt(f"evaluate {run} --inside {photos}/test --outside {noise}").out)
    folders = map(ImageFolder, (photos / "test", noise))
    rows = dbt_tf.load(run).predict(
        [crop for x in folders for crop in x.load(range(len(x)), TINY.image_size)]
    )
    expected = roc_auc_score([1] * 12 + [0] * 40, [row["in_domain_score"] for row in rows])
    assert found["outside/detector_auroc"] == pytest.approx(expected, abs=0.003)
    assert found["outside/accepted"] == pytest.approx(np.mean([row["accepted"] for row in rows[12:]]))
    assert {"outside/softmax_auroc", "outside/softmax_fpr_at_95_tpr"} <= found.keys()
    assert f"{noise.name} (40 inputs)" in (run / "report.html").read_text(encoding="utf-8")


def test_new_labelled_data_is_matched_by_class_name(dbt, photo_run, photos, tmp_path):
    shutil.copytree(photos / "test/class1", tmp_path / "CLASS1")
    shutil.copytree(photos / "val/class1", tmp_path / "class0")
    found = metrics(dbt(f"evaluate {photo_run} --labelled {tmp_path}").out)
    assert found == {
        "labelled/top1_accuracy": pytest.approx(4 / 11, abs=1e-4),
        "labelled/balanced_accuracy": 0.5,
        "labelled/accepted": 1,
        "labelled/accuracy_of_accepted": pytest.approx(4 / 11, abs=1e-4),
        "labelled/recall/class0": 0,
        "labelled/recall/class1": 1,
    }
    (tmp_path / "class0").rename(tmp_path / "dog")
    assert "'dog' is not one of the classes" in dbt(f"evaluate {photo_run} --labelled {tmp_path}", 2).err


def test_a_trial_of_another_gate_stands_beside_the_runs_own_in_the_report(dbt, photo_run, photos, tmp_path):
    run = shutil.copytree(photo_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    for flags in ("", "--keep 0.5"):
        dbt(f"evaluate {run} --labelled {photos}/test {flags}")
    titles = re.findall(r"test \(\d+ files\)([^<]*)", (run / "report.html").read_text(encoding="utf-8"))
    assert sorted(titles) == ["", ", with --keep 0.5"]


def test_a_folder_of_strangers_is_scored_as_the_message_says(dbt, photo_run, photos, noise, tmp_path):
    data = shutil.copytree(photos / "test", tmp_path / "new")
    expected = metrics(dbt(f"evaluate {photo_run} --labelled {data} --outside {noise}").out)
    shutil.copytree(noise, data / "unknown")
    assert "give that as --outside too" in dbt(f"evaluate {photo_run} --labelled {data}", 2).err
    assert metrics(dbt(f"evaluate {photo_run} --labelled {data} --outside {data}/unknown").out) == expected


def test_a_read_only_run_gives_its_scores(dbt, photo_run, photos, tmp_path, monkeypatch):
    run = shutil.copytree(photo_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    command, before = f"evaluate {run} --labelled {photos}/test", set(run.rglob("*"))

    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    with monkeypatch.context() as read_only:  # permissions would not stop root
        read_only.setattr(os, "mkdir", refuse)
        read_only.setattr(os, "unlink", refuse)
        read_only.setattr(Path, "write_bytes", refuse)
        printed = dbt(command)
    assert printed.err.count("cannot be written (Read-only file system)") == 2  # the scores and the report
    assert set(run.rglob("*")) == before
    assert metrics(printed.out) == metrics(dbt(command).out)
    assert metrics(printed.out)["labelled/top1_accuracy"] == 1


@pytest.mark.slow
def test_a_run_its_keras_file_and_its_onnx_file_score_alike(dbt, face_run, faces, tmp_path):
    dbt(f"export {face_run} --out {tmp_path}/face.onnx --gate")
    people = write_ytf(tmp_path / "people")
    models = [face_run, face_run / "inference.keras", tmp_path / "face.onnx"]
    run, *files = (metrics(dbt(f"evaluate {model} --angles {people}").out) for model in models)
    assert run["angles/inter_degrees"] > run["angles/intra_degrees"] > 0
    assert files[0] == run
    assert files[1] == pytest.approx(run, abs=1)  # it normalises before an image's mirror is added
    reported = json.loads((face_run / "results.json").read_text())["metrics"]["lfw/accuracy"]
    assert metrics(dbt(f"evaluate {models[1]} --pairs {faces}/lfw.bin").out) == {"lfw/accuracy": reported}


def test_a_strangers_model_is_fed_as_told_in_either_format(dbt, tmp_path):
    """Both embed an image as one channel, through a ReLU, so the range and order of pixels matter."""
    image = keras.Input((112, 112, 3))
    keras.Model(image, keras.ops.relu(image[..., 0])).save(tmp_path / "blue.keras")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["x", "red"], ["y"], axis=1), helper.make_node("Relu", ["y"], ["z"])],
        "channels first, one row at a time",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 112, 112])],
        [helper.make_tensor_value_info("z", TensorProto.FLOAT, None)],
        [helper.make_tensor("red", TensorProto.INT64, [], [2])],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "blue.onnx")
    ijb, ytf = write_ijb(tmp_path / "ijb"), write_ytf(tmp_path / "ytf")

    def scores(flags):
        return metrics(dbt(f"evaluate {tmp_path}/{flags} --ijb {ijb} --ytf {ytf} --angles {ytf}").out)

    expected = scores("blue.keras --pixels signed --bgr")
    assert expected["ytf/accuracy"] == expected["ijbb/tar_at_far_1e-1"] == 1
    assert scores("blue.onnx --pixels signed") == pytest.approx(expected, abs=1e-3)
    assert scores("blue.onnx --pixels unit") != pytest.approx(expected, abs=1e-3)
    assert "Say so with --pixels" in dbt(f"evaluate {tmp_path}/blue.onnx --ytf {ytf}", fails=2).err
