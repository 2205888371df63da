"""That work is timed fairly. No speed is asserted."""

import json
import subprocess
import sys
from functools import partial
from itertools import count

import pytest
from commands import run

from benchmarks.timing import PEERS, in_turns, run_python, time_ratio


def test_the_order_reverses_from_round_to_round():
    call_number = partial(next, count())
    assert in_turns({"a": call_number, "b": call_number}, rounds=3) == {"a": [0, 3, 4], "b": [1, 2, 5]}


def test_a_ratio_is_the_median_of_the_paired_rounds():
    assert time_ratio([1, 2, 3, 8, 50], [1, 1, 1, 4, 100]) == "2.00x (3 s against 1 s)"


def test_a_process_is_charged_for_its_own_memory_alone():
    small = run_python("-c", "pass")  # while this process holds TensorFlow
    large = run_python("-c", "import time; held = b'x' * 200_000_000; time.sleep(0.3)")
    assert small.peak_gigabytes < 0.05
    assert large.peak_gigabytes - small.peak_gigabytes == pytest.approx(0.2, abs=0.02)
    assert large.seconds > 0.3


def test_a_process_that_fails_gives_no_time():
    with pytest.raises(ChildProcessError, match="ZeroDivisionError"):
        run_python("-c", "1 / 0")


@pytest.mark.exhaustive
def test_a_step_is_set_against_both_of_its_peers(tmp_path):
    printed = run(f"benchmarks step --quick --samples {tmp_path} --out {tmp_path}")
    assert printed.count("DBT against plain Keras") == printed.count("DBT against ours without noise") == 2


@pytest.mark.exhaustive
def test_the_peer_of_train_does_the_job_as_well(samples, dinov2, tmp_path):
    pytest.importorskip("transformers")
    command = [sys.executable, PEERS / "train_animals.py", samples / "animal_faces", tmp_path]
    assert json.loads(subprocess.check_output(command))["accuracy"] > 0.97
