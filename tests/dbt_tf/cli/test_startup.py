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
        ("experiments.cifar --help", 0, "settings of paper-resnext"),
        ("experiments.imagenet --help", 0, "tfds:imagenet2012"),
        ("experiments.speaker --help", 0, "frames=300"),
        ("experiments.toy --seeds 0", 2, "expected a whole number from 1 up"),
        ("experiments.split_depth cifar --data . --out sweep --set split=2", 2, "use --splits"),
        (
            "experiments.reproduce --table 8 --dry-run",
            0,
            "--preset paper-resnext --seed 0 --set fraction=1/5",
        ),
        ("experiments.reproduce --table 12", 2, "invalid choice: 12"),
        ("experiments.reproduce --table 9 --vctk nowhere", 2, "--vctk nowhere: no such folder"),
        ("experiments.ijb . --data .", 2, "not a run's folder"),
        ("experiments.ytf --help", 0, "--splits"),
        ("experiments.angles .", 2, "--data --held-out is required"),
        ("experiments.distractors . --gallery . --distractors .", 2, "go together"),
        ("experiments.receptive_fields --help", 0, "--layer"),
        ("dbt_tf --help", 0, "compare"),
        ("dbt_tf train --help", 0, "derived_noise=both"),
        ("dbt_tf train cifar10 --out run", 2, "write tfds:cifar10"),
        ("dbt_tf train . --out ../run", 2, "holds no images"),
        ("dbt_tf compare . --seeds 1", 2, "one seed gives no interval"),
        ("dbt_tf predict . .", 2, "not a run's folder"),
        ("dbt_tf evaluate model.onnx", 2, "give something to score"),
        ("dbt_tf export . --keep 95", 2, "expected a share between 0 and 1"),
        ("data_prep.align . --out ../crops --pairs pairs.txt", 2, "go together"),
        ("data_prep.silence . --out ../silence --variance -1", 2, "--variance -1.0"),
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
