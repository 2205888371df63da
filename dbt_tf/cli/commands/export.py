"""Write a run as SavedModel, TFLite or ONNX, with its preprocessing, class names and gate.

    dbt-tf export run --out model.onnx
    dbt-tf export run --out model.onnx --early-exit --int8

The file takes RGB bytes of any size, or mono samples at 16 kHz. It is kept only if,
in its own runtime, it answers as the run does.
"""

import argparse
from pathlib import Path

from dbt_tf import api
from dbt_tf.cli.flags import add_face_flags, add_gate_flags, keywords
from dbt_tf.deploy.exporting import SUFFIXES
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.keywords import require_existing


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run's folder; it need not have finished")
    add("--best", action="store_true", help="take the weights with the highest validation accuracy")
    about = "default: by the ending of --out, or else savedmodel"
    add("--format", type=str.lower, choices=SUFFIXES, help=about)
    add("--out", type=Path, metavar="PATH", help="default: in RUN/exported")
    about = "whether it gives in_domain_score and accepted (default: it does, as predict does)"
    add("--gate", action=argparse.BooleanOptionalAction, help=about)
    add_gate_flags(parser)
    add("--int8", action="store_true", help="8-bit weights, for ONNX or TFLite; prints what that changes")
    add_face_flags(parser)


def main(args: argparse.Namespace) -> None:
    RunFolder(args.run).snapshot(args.best)  # refuses a wrong folder before any other argument
    require_existing("--calibration", args.calibration)
    print(api.load(args.run, best=args.best).export(**keywords(args, "run", "best")))
