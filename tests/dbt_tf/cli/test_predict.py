import csv
import json
import shutil

import numpy as np
import pytest
from made_up import TINY, crop, save

from experiments import face_ms1mv2


def test_labels_are_right_and_the_gate_keeps_the_share_asked_for(dbt, photo_run, photos, noise):
    rows = json.loads(dbt(f"predict {photo_run} {photos}/val --format json --keep 0.5").out)
    assert [row["label"] for row in rows] == [row["file"].split("/")[-2] for row in rows]
    assert sum(row["accepted"] for row in rows) == pytest.approx(11, abs=1)  # of 21, with one on the line
    rows = list(csv.DictReader(dbt(f"predict {photo_run} {noise} --format csv").out.splitlines()))
    assert [row["accepted"] for row in rows] == ["false"] * 40


def test_an_unreadable_file_is_named_and_the_others_get_their_answer(dbt, photo_run, photos, tmp_path):
    (tmp_path / "bad.jpg").write_text("no")
    out, err = dbt(f"predict {photo_run} {tmp_path}/bad.jpg {photos}/test/class1/0.png", fails=1)
    assert "bad.jpg" in err
    assert [line.split("|")[2].strip() for line in out.splitlines()[::2]] == ["label", "class1"]


@pytest.mark.slow
def test_a_face_run_gives_unit_embeddings(dbt, face_run, tmp_path):
    save(tmp_path / "face.png", crop(0, 0))
    (row,) = json.loads(dbt(f"predict {face_run} {tmp_path} --format json").out)
    assert list(row) == ["file", "in_domain_score", "accepted", "embedding"]
    assert np.linalg.norm(row["embedding"]) == pytest.approx(1, abs=1e-4)


@pytest.mark.slow
def test_a_run_without_a_gates_files_predicts_and_its_command_adds_them(
    dbt, face_run, faces, noise, tmp_path
):
    run, command = (
        shutil.copytree(face_run, tmp_path / "run"),
        f"predict {tmp_path}/run {faces}/lfw.bin --format json",
    )
    whole = dbt(command).out
    for name in ("detector.keras", "gate.json", "report_data.npz"):
        (run / name).unlink()
    out, err = dbt(command)
    assert list(json.loads(out)[0]) == ["file", "embedding"]
    assert "writes it again, without training" in err
    flags = f"--data {faces} --noise {noise} --out {run} --preset small --set".split()
    face_ms1mv2.EXPERIMENT.main([*flags, *TINY.settings()])
    assert dbt(command).out == whole
