from dataclasses import replace

import pytest

from dbt_tf.cli.commands.doctor import Host, causes
from dbt_tf.cli.main import main

V100 = ["Tesla V100-SXM2-32GB", "550.54.15", "7.0"]
UNSEEN = Host("Linux", True, gpus_seen=0, cudnn="9.10.2.21", cards=[V100] * 2, driver_error="", visible=None)


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"gpus_seen": 2, "cudnn": "9.11.0.98"}, "does not support the Tesla V100"),
        ({"gpus_seen": 1, "visible": "0"}, "hides some"),
        ({"visible": ""}, "CUDA_VISIBLE_DEVICES is ''"),
        ({"cuda_build": False, "system": "Windows"}, "WSL 2"),
        ({"cards": None}, "--gpus all"),
        ({"cards": [], "driver_error": "Driver/library version mismatch"}, "version mismatch"),
        ({"cards": [[V100[0], "470.82.01", "7.0"]]}, "CUDA 12 needs 525"),
        ({"cards": [[V100[0], "590.44.01", "7.0"]]}, "release 580 or earlier"),
        ({"cards": [], "driver_error": "No devices were found"}, "release 580 or earlier"),
        ({"cards": [[V100[0], "580.95.05", "7.0"]]}, "No usual cause"),
        ({"cards": [["NVIDIA H100", "590.44.01", "9.0"]]}, "No usual cause"),
        ({"gpus_seen": 1, "cards": [["NVIDIA H100", "535.104.05", "9.0"]]}, "H100 needs 555"),
        ({"cudnn": None}, "pip install '.[gpu]'"),
        ({}, "No usual cause"),
    ],
)
def test_each_fault_gets_its_cause_alone(facts, cause):
    (found,) = causes(replace(UNSEEN, **facts))
    assert cause in found


def test_a_sound_host_gets_none():
    assert causes(replace(UNSEEN, gpus_seen=2)) == []


def test_the_doctor_trains_a_step_and_reads_the_drivers_tool(tmp_path, monkeypatch, capsys):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 470.82.01, 7.0'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert Host.inspect(True, 0).cards == [["Tesla V100", "470.82.01", "7.0"]]
    main(["doctor"])
    assert "CPU: a training step worked\n\nTensorFlow sees no GPU.\n- " in capsys.readouterr().out
