"""Runs as real processes: stopped by signals, started twice, and spread over two hosts on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from made_up import TINY

from experiments import face_ms1mv2

RECIPE = replace(
    TINY,
    backbone="sphere_small",  # without batch norm, so that two hosts can equal one
    learning_rate=1e-4,
    steps=120,
    decay_at=(100,),
    log_every=5,
    checkpoint_every=7,
    evaluate_every=1000,
)


@pytest.fixture
def flags(faces, noise):
    def flags(out, recipe=RECIPE):
        return [
            *f"--data {faces} --noise {noise} --out {out} --preset small --set".split(),
            *recipe.settings(),
        ]

    return flags


@pytest.fixture
def start():
    processes = []

    def start(flags, **environment):
        command = [sys.executable, "-m", "experiments.face_ms1mv2", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def wait_for(process, words):
    said = []
    for line in process.stderr:
        said.append(line)
        if words in line:
            return
    pytest.fail("".join(said))


def weights(out):
    with np.load(max(out.glob("checkpoints/step-*"))) as arrays:
        return {key: arrays[key] for key in arrays if key != "progress"}


@pytest.mark.slow
def test_after_a_kill_and_each_signal_a_run_ends_as_the_unbroken_one(flags, start, tmp_path, capsys):
    out = tmp_path / "broken"
    wait_for(process := start(flags(out)), " 10/120")
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(SystemExit, match="2"):
        face_ms1mv2.EXPERIMENT.main(flags(out))
    assert "another process is working in it" in capsys.readouterr().err
    process.kill()
    process.wait()

    for number in (signal.SIGTERM, signal.SIGINT):
        wait_for(process := start(flags(out)), "images/s")
        process.send_signal(number)
        said = process.communicate()[1]
        assert process.returncode == 128 + number, said
        assert f"saved after step {weights(out)['iterations']}\ninterrupted." in said
        assert not (out / "results.json").exists()
    for folder in (out, tmp_path / "unbroken"):
        face_ms1mv2.EXPERIMENT.main(flags(folder))
    np.testing.assert_equal(weights(out), weights(tmp_path / "unbroken"))


def two_hosts():
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in (0, 1)]


@pytest.mark.exhaustive
def test_two_hosts_outlive_a_dead_worker_and_end_as_one_process(flags, start, tmp_path):
    recipe = replace(RECIPE, dropout=0.0, steps=60, decay_at=(50,), evaluate_every=30, accumulate=2)
    out = tmp_path / "two"
    chief, worker = (start(flags(out, recipe), TF_CONFIG=config) for config in two_hosts())
    wait_for(worker, "step 10/")
    worker.kill()
    said = chief.communicate(timeout=200)[1]
    assert chief.returncode == 2, said
    assert "another host has stopped" in said.splitlines()[-1]

    chief, worker = (start(flags(out, recipe), TF_CONFIG=config) for config in two_hosts())
    (printed, said), (printed_by_worker, _) = chief.communicate(timeout=200), worker.communicate(timeout=200)
    assert (chief.returncode, worker.returncode, printed_by_worker) == (0, 0, ""), said
    assert "resuming after step" in said
    assert "lfw/accuracy" in printed
    assert len(list(out.glob("tensorboard/*"))) == 2  # one for each start of the chief

    face_ms1mv2.EXPERIMENT.main(flags(tmp_path / "one", recipe))
    for key, expected in weights(tmp_path / "one").items():
        if not key.endswith("velocity"):
            np.testing.assert_allclose(weights(out)[key], expected, atol=1e-4, err_msg=key)
