"""What the commands on finished face runs share."""

import argparse
from pathlib import Path

from dbt_tf.cli.startup import Parser
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_replaceable

HELD_OUT_HELP = "the runs' training data, to use the people that they set aside"


def runs_parser(name: str, description: str) -> Parser:
    parser = Parser(f"experiments.{name}", description=description)
    parser.add_argument("models", nargs="+", type=Path, metavar="RUN", help="a finished face run's folder")
    return parser


def open_runs(args: argparse.Namespace) -> list[Trained]:
    """Check the runs and the picture that `--out` names, and only then start TensorFlow."""
    runs = [Trained.read(path) for path in args.models]
    for run in runs:
        run.require_protocols()
    if args.out.suffix.lower() != ".png" or not args.out.parent.is_dir():
        raise InputError(f"--out {args.out}: expected the name of a .png file, in a folder that exists")
    require_replaceable(args.out)
    start_tensorflow()
    return runs
