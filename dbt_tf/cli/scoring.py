"""What the commands on finished runs share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dbt_tf.cli.startup import Parser, start_tensorflow
from dbt_tf.errors import InputError
from dbt_tf.scoring.run import AGAIN, Evaluation, FaceRun, Protocol, Run

HELD_OUT_HELP = "the runs' training data, to use the people that they set aside"


def scoring_parser(name: str, description: str) -> Parser:
    parser = Parser(f"experiments.{name}", description=description)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a finished face run's folder")
    return parser


def open_runs(args: argparse.Namespace) -> list[FaceRun]:
    """Checks the runs and that every input exists, and only then starts TensorFlow."""
    runs = [FaceRun(path) for path in args.runs]
    require_inputs(args)
    if (out := getattr(args, "out", None)) and (out.suffix.lower() != ".png" or not out.parent.is_dir()):
        raise InputError(f"--out {out}: expected the name of a .png file, in a folder that exists")
    start_tensorflow()
    return runs


def print_scores(runs: Iterable[FaceRun], protocol: Protocol) -> None:
    for run in runs:
        evaluation = run.score(protocol)
        print(run)
        print_evaluation(evaluation)


def print_evaluation(evaluation: Evaluation, indent: str = "  ") -> None:
    for name, value in evaluation.metrics.items():
        note = evaluation.notes.get(name)
        print(f"{indent}{name} {value:.4f}" + (f" ({note})" if note else ""))


def add_gate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--keep",
        type=_share,
        metavar="SHARE",
        help="of real inputs that the gate lets through (default: 0.95)",
    )
    about = "real inputs that the run never trained on, to calibrate the gate (default: its validation split)"
    add("--calibration", type=Path, metavar="DIR", help=about)


def calibration_of(args: argparse.Namespace, run: Run) -> Any:
    """The `Calibration` that the gate's flags ask for."""
    from dbt_tf.data.inputs import open_inputs
    from dbt_tf.evaluation.gate import KEEP
    from dbt_tf.scoring.gate import Calibration

    return Calibration(args.keep or KEEP, args.calibration and open_inputs([args.calibration], run.recipe))


def require_detector(run: Run, flag: str) -> None:
    if not run.recipe.detects:
        raise InputError(
            f"{flag}: {run.path} has no gate, as its method, {run.recipe.method}, has no detector"
        )
    if not run.folder.detector_model.exists():
        raise InputError(f"{run.folder.detector_model}: missing. {AGAIN}")


def require_inputs(args: argparse.Namespace) -> None:
    """Checks that every flag but `--out` that names a path names one that exists."""
    for name, value in vars(args).items():
        if isinstance(value, Path) and name != "out" and not value.exists():
            raise InputError(f"--{name.replace('_', '-')} {value}: does not exist")


def _share(text: str) -> float:
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.99, not {text!r}")
    return value
