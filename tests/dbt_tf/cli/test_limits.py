"""Small files that claim to be huge. One process meets them all, and its peak memory must stay low."""

import json
import pickle
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from made_up import MAGIC, TINY, chunk, record, write_chunks

pytestmark = pytest.mark.slow

DRY_RUNS = """
import contextlib, io, json, re, sys
from experiments.face_ms1mv2 import EXPERIMENT
said = {}
for data in sys.argv[2:]:
    with contextlib.redirect_stderr(io.StringIO()) as text, contextlib.suppress(SystemExit):
        EXPERIMENT.main(["--data", data, "--method", "baseline", "--dry-run", "--set", *sys.argv[1].split()])
    said[data] = text.getvalue()
print(json.dumps([said, int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])]))
"""


def png_of_a_billion_pixels():
    def part(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 32_000, 32_000, 1, 0, 0, 0, 0)
    pixels = zlib.compress(bytes(32_000 * 4001), 1)
    return b"\x89PNG\r\n\x1a\n" + part(b"IHDR", header) + part(b"IDAT", pixels) + part(b"IEND", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_each_gets_one_line_from_a_dry_run_in_little_memory(faces, tmp_path):
    huge, pack = png_of_a_billion_pixels(), (faces / "train.rec").read_bytes()
    cases = {
        "length": (
            "train.rec",
            MAGIC + struct.pack("<I", 500_000_000) + pack[8:],
            "claims 500,000,000 bytes",
        ),
        "label": ("property", b"20,112,112\n", "its label, 23, is out of range for the 20 classes"),
        "pixels": ("lfw.bin", pickle.dumps(([huge] * 20, [True] * 10)), "more than 100,000,000 pixels"),
        "memo": ("lfw.bin", b"\x80\x02Nr\0\0\0\x20.", "claims to hold 536,870,912 objects"),
        "bytes": (
            "lfw.bin",
            b"\x80\x05\x96" + struct.pack("<Q", 10**11) + b".",
            "expected 100000000000 bytes",
        ),
        "copies": ("lfw.bin", pickle.dumps(([bytearray(10**6)] * 10**4, [True]), 5), "10,000 images for 1"),
        "nesting": ("lfw.bin", b"\x80\x04(N" + b"\x85" * 10**6 + b"\x91.", "a dictionary or a set"),
        "callable": ("lfw.bin", pickle.dumps(print), "names builtins.print"),
    }
    for name, (file, content, _) in cases.items():
        (shutil.copytree(faces, tmp_path / name) / file).write_bytes(content)
    write_chunks(tmp_path / "pack/train.rec", {n: chunk(record(n, huge)) for n in range(2)})
    cases["pack"] = ("train.rec", None, "more than 100,000,000 pixels")

    settings = " ".join(TINY.settings()).replace("validation_share=0.4", "validation_share=0")
    command = [sys.executable, "-c", DRY_RUNS, settings, *cases]
    said, kilobytes = json.loads(
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    )
    for name, (file, _, message) in cases.items():
        (line,) = (line for line in said[name].splitlines() if "nothing is scored" not in line)
        assert f"{name}/{file}" in line
        assert message in line
    assert kilobytes < 1_500_000
