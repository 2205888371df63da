"""What the commands on finished face runs share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path

from dbt_tf.cli.startup import Parser, start_tensorflow
from dbt_tf.errors import InputError
from dbt_tf.scoring.run import FaceRun, Protocol

HELD_OUT_HELP = "the runs' training data, to use the people that they set aside"


def scoring_parser(name: str, description: str) -> Parser:
    parser = Parser(f"experiments.{name}", description=description)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a finished face run's folder")
    return parser


def open_runs(args: argparse.Namespace) -> list[FaceRun]:
    """Checks the runs and that every input exists, and only then starts TensorFlow."""
    runs = [FaceRun(path) for path in args.runs]
    for name, value in vars(args).items():
        if isinstance(value, Path) and name != "out" and not value.exists():
            raise InputError(f"--{name.replace('_', '-')} {value}: does not exist")
    if (out := getattr(args, "out", None)) and (out.suffix.lower() != ".png" or not out.parent.is_dir()):
        raise InputError(f"--out {out}: expected the name of a .png file, in a folder that exists")
    start_tensorflow()
    return runs


def print_scores(runs: Iterable[FaceRun], protocol: Protocol) -> None:
    for run in runs:
        evaluation = run.score(protocol)
        print(run)
        for name, value in evaluation.metrics.items():
            note = evaluation.notes.get(name)
            print(f"  {name} {value:.4f}" + (f" ({note})" if note else ""))
