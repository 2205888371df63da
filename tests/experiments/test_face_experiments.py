import json
import shutil
import subprocess
import sys

import pytest
from made_up import TINY

from experiments import face_casia, face_ms1mv2

THE_PAPERS = {
    **{
        "batch_size": 256,
        "image_size": 112,
        "embedding_size": 512,
        "split": 3,
        "detection_loss": "hyperspherical",
    },
    **{
        "scale": 64,
        "m1": 1,
        "m2": 0.5,
        "m3": 0,
        "learning_rate": 0.01,
        "momentum": 0.9,
        "weight_decay": 5e-4,
    },
    **{"warmup_steps": 0, "flip": True, "shift": 0, "jitter": 0, "blur": 0, "validation_share": 0},
}


@pytest.mark.parametrize(
    ("experiment", "own"),
    [
        (face_ms1mv2, {"backbone": "iresnet100", "steps": 240_000, "decay_at": [80_000, 100_000, 200_000]}),
        (face_casia, {"backbone": "iresnet50", "steps": 120_000, "decay_at": [40_000, 80_000, 100_000]}),
    ],
)
def test_a_dry_run_prints_the_papers_recipe_and_writes_nothing(
    experiment, own, faces, noise, tmp_path, capsys
):
    experiment.EXPERIMENT.main(f"--data {faces} --noise {noise} --out {tmp_path}/run --dry-run".split())
    expected = {**THE_PAPERS, **own, "method": "dbt", "examples": 96, "classes": 24}
    assert json.loads(capsys.readouterr().out).items() >= expected.items()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_command_prints_progress_and_results_and_no_start_up_log(faces, noise, tmp_path):
    flags = f"--data {faces} --noise {noise} --out run --preset small --set".split()
    command = [sys.executable, "-m", "experiments.face_ms1mv2", *flags, *TINY.settings()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    accuracy = json.loads((tmp_path / "run" / "results.json").read_text())["metrics"]["lfw/accuracy"]
    assert f"lfw/accuracy {accuracy:.4f} (95% interval" in done.stdout
    title, counts, *progress = done.stderr.splitlines()
    assert title.startswith("face_ms1mv2: dbt")
    assert counts.startswith("56 examples, 14 classes")
    expected = ("step ", "  scoring", "warning: The detector", "warning: The gate fails")
    assert all(line.startswith(expected) for line in progress)
    assert any(line.startswith("step 4/4 [00:00 left") and "images/s, loss" in line for line in progress)

    longer = [arg.replace("steps=4", "steps=6") for arg in command if not arg.startswith("decay_at")]
    done = subprocess.run([*longer, "--dry-run"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout).items() >= {"steps": 6, "decay_at": [3]}.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data nowhere", "--data nowhere: no such folder"),
        ("--data no_pack", "no_pack/train.rec: missing"),
        ("--data no_index", "no_index/train.idx: missing"),
        ("--data cut", "cut/train.rec: truncated"),
        ("--data cut/train.rec", "expected the folder"),
        ("--data empty", "empty: holds no images"),
        ("--noise empty", "empty: holds no images"),
        ("--noise audio", "1 audio file(s) and no images"),
        ("--noise cut", "is a pack of faces"),
        ("--data audio --noise audio", "overlaps --data"),
        ("--out audio", "holds other files"),
        ("--method dtb", "invalid choice: 'dtb'"),
        ("--set stepz=1", "unknown setting 'stepz'"),
        ("--set backbone=vgg", "unknown backbone 'vgg'"),
        ("--set backbone=resnet20", "Face backbones: iresnet_small"),
        ("--set split=99", "Valid counts"),
    ],
)
def test_bad_input_ends_with_one_line_before_training(
    flags, message, faces, noise, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name, without in {
        "no_pack": "*.rec",
        "no_index": "*.idx",
        "cut": "*.bin",
        "empty": "*",
        "audio": "*",
    }.items():
        shutil.copytree(faces, name, ignore=shutil.ignore_patterns(without))
    (tmp_path / "cut" / "train.rec").write_bytes((faces / "train.rec").read_bytes()[:5000])
    (tmp_path / "audio" / "silence.wav").touch()

    with pytest.raises(SystemExit, match="2"):
        face_ms1mv2.EXPERIMENT.main(
            f"--data {faces} --noise {noise} --out run --preset small {flags}".split()
        )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_one_switch_mirrors_a_run_over_two_logical_cpus(faces, noise, tmp_path):
    flags = f"--data {faces} --noise {noise} --out {tmp_path} --preset small --mirror-cpus --set".split()
    changes = sorted(set(TINY.settings()) - set(face_ms1mv2.SMALL.settings()))
    command = [sys.executable, "-m", "experiments.face_ms1mv2", *flags, *changes]
    assert "on 2 logical CPUs" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    rows = (tmp_path / "curves.csv").read_text().splitlines()
    metrics = json.loads((tmp_path / "results.json").read_text())["metrics"]
    assert rows[0] == "step,name,value"
    assert f"{TINY.steps},lfw/accuracy,{metrics['lfw/accuracy']}" in rows
