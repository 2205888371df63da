"""No test runs on Windows. mypy holds the source to its `os` and `signal`, and this test imitates them."""

import os
import shutil
import signal
import sys

from commands import run
from photo_packs import write_faces, write_noise

UNIX_ONLY = {
    os: "pread preadv pwrite readv writev sendfile posix_fadvise sched_getaffinity killpg getuid fchmod",
    signal: "SIGKILL SIGHUP SIGPIPE SIGALRM SIGUSR1 alarm setitimer pthread_kill pthread_sigmask",
}


def test_a_pack_trains_and_is_scored_without_the_names_that_windows_lacks(faces, tmp_path, monkeypatch):
    data, noise = write_faces(tmp_path / "jpegs", 40, 16), write_noise(tmp_path / "n", 9, 16)
    shutil.copy(faces / "lfw.bin", data)
    for module, names in UNIX_ONLY.items():
        for name in names.split():
            monkeypatch.delattr(module, name, raising=False)
    for name in ("resource", "fcntl"):
        monkeypatch.setitem(sys.modules, name, None)
    settings = "steps=2 batch_size=4 image_size=16 validation_share=0"
    flags = f"--data {data} --noise {noise} --out {tmp_path / 'run'} --preset small --set {settings}"
    assert "lfw/accuracy" in run(f"experiments.face_ms1mv2 {flags}")
