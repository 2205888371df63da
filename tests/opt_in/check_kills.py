"""Kills commands at random moments, runs them again, and counts those that end as an unbroken one does.

pytest -s tests/opt_in/check_kills.py
"""

import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
from made_up import TINY

RECIPE = replace(
    TINY,
    steps=150,
    warmup_steps=20,
    decay_at=(70, 120),
    checkpoint_every=7,
    log_every=50,
    evaluate_every=80,
)


def start(command, out, marker):
    """Returns once the command has begun to write."""
    arguments = [sys.executable, "-m", *command, "--out", out]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (out / marker).exists():
        assert process.poll() is None
        time.sleep(0.01)
    return process


def count_matches(command, marker, ending, kills, root):
    """Every other kill waits, from its moment, for a file to be half written."""
    process, began = start(command, root / "unbroken", marker), time.monotonic()
    assert process.wait() == 0
    seconds, expected = time.monotonic() - began, ending(root / "unbroken")
    rng, out, matches, in_a_write = random.Random(0), root / "broken", [], 0
    while len(matches) < kills:
        shutil.rmtree(out, ignore_errors=True)
        process = start(command, out, marker)
        time.sleep(moment := rng.uniform(0, seconds))
        while len(matches) % 2 and process.poll() is None and not any(out.rglob(".draft-*")):
            pass
        process.kill()
        if process.wait() != -signal.SIGKILL:
            continue  # it had finished
        in_a_write += (drafts := any(out.rglob(".draft-*")))
        matches.append(start(command, out, marker).wait() == 0 and ending(out) == expected)
        print(f"killed after {moment:4.1f} s, in a write: {drafts}, matched: {matches[-1]}", flush=True)
    print(f"{sum(matches)} of {kills} matched. {in_a_write} kills came in the middle of a write.")
    return sum(matches)


def test_training(faces, noise, tmp_path):
    def ending(out):
        with np.load(max(out.glob("checkpoints/step-*"))) as arrays:
            return {key: arrays[key].tobytes() for key in arrays if key != "progress"}

    command = f"experiments.face_ms1mv2 --data {faces} --noise {noise} --preset small --set".split()
    assert count_matches([*command, *RECIPE.settings()], "recipe.json", ending, 20, tmp_path) == 20


def files(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}


def test_mining_patches(samples, tmp_path):
    command = f"data_prep.background {samples}/caltech101 --count 1200 --size 32".split()
    assert count_matches(command, "noise.json", files, 4, tmp_path) == 4


def test_mining_silence(samples, tmp_path):
    assert (
        count_matches(["data_prep.silence", samples / "librispeech"], "noise.json", files, 3, tmp_path) == 3
    )
