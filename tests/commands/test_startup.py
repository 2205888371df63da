import subprocess
import sys

import pytest

WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("experiments.face_ms1mv2 --help", 0, "decay_at=80000,100000,200000"),
        ("experiments.face_casia --help", 0, "backbone=iresnet50"),
        ("experiments.quickstart --help", 0, "--seed"),
        ("data_prep.background --help", 0, "--no-people"),
        ("experiments.face_ms1mv2 --data . --out run", 2, "needs --noise"),
        ("experiments.quickstart --set stepz=1", 2, "Did you mean steps?"),
        ("data_prep.background --out noise", 2, "at least one SOURCE"),
        ("data_prep.background . --out noise", 2, "lies within the source"),
        ("data_prep.background . --out ../noise --count 0", 2, "--count 0"),
    ],
)
def test_help_and_argument_errors_need_no_tensorflow(command, status, said, tmp_path):
    arguments = [sys.executable, "-c", WITHOUT_TENSORFLOW, *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert said in (done.stderr if status else done.stdout)
    assert len(done.stderr.splitlines()) == bool(status)
