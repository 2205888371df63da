"""Label files with a finished run, or embed faces, and say whether each is in its domain.

    dbt-tf predict run new/*.jpg
    dbt-tf predict run new --format csv > labels.csv

in_domain_score is the gate's score, which is high for a file like the training ones.
A file is accepted if that reaches the gate's threshold. Unreadable files are named
and left out, and the exit status is then 1.
"""

import argparse
import sys
from pathlib import Path

from dbt_tf.cli.scoring import add_gate_flags, calibration_of
from dbt_tf.reporting.records import WRITERS
from dbt_tf.runs.finished import Run
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run's folder")
    add("files", type=Path, nargs="+", metavar="FILE", help="a file, or a folder of them")
    add("--format", type=str.lower, choices=WRITERS, default="table", help="default: table")
    add_gate_flags(parser)


def main(args: argparse.Namespace) -> None:
    run = Run(args.run)
    if gated := bool(args.keep or args.calibration or args.gate_score):
        run.gate(args.gate_score)
    if missing := [path for path in args.files if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file or folder")
    start_tensorflow()
    from dbt_tf.inference.inputs import open_inputs
    from dbt_tf.scoring.predictions import predict

    inputs = open_inputs(args.files, run.recipe, tolerant=True)
    WRITERS[args.format](predict(run, inputs.rows, calibration_of(args, run), gated), sys.stdout)
    if inputs.unreadable:
        sys.exit(1)
