"""What the commands on finished runs share."""

import argparse
from dataclasses import fields

from dbt_tf.cli.startup import Existing
from dbt_tf.deploy.options import Options
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.runs.finished import Evaluation
from dbt_tf.utils.progress import say


def print_evaluation(evaluation: Evaluation, indent: str = "  ") -> None:
    for name, value in evaluation.metrics.items():
        note = evaluation.notes.get(name)
        print(f"{indent}{name} {value:.4f}" + (f" ({note})" if note else ""))
    for line in evaluation.details.get("recalls", ()):
        print(f"{indent}{line}")
    for warning in evaluation.details.get("warnings", ()):
        say(f"warning: {warning}")


def add_score_flag(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"what the gate judges by: {', '.join(GATE_SCORES)} ({default})"
    parser.add_argument("--gate-score", type=str.lower, choices=GATE_SCORES, metavar="NAME", help=about)


def add_gate_flags(parser: argparse.ArgumentParser) -> None:
    add_score_flag(parser, "default: the run's own")
    about = "of real inputs that the gate lets through (default: 0.95)"
    parser.add_argument("--keep", type=share, metavar="SHARE", help=about)
    about = "real inputs that the run never trained on, to calibrate the gate (default: its validation split)"
    parser.add_argument("--calibration", action=Existing, help=about)


def add_exit_flag(parser: argparse.ArgumentParser) -> None:
    about = "stop background at DBT's head, after the first layers; the gate judges the rest"
    parser.add_argument("--early-exit", action="store_true", help=about)


def options_of(args: argparse.Namespace) -> Options:
    return Options(**{x.name: getattr(args, x.name) for x in fields(Options) if hasattr(args, x.name)})


def share(text: str) -> float:
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.99, not {text!r}")
    return value
