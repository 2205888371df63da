"""Score a run or an embedding model on new data, or test a run's gate.

    dbt-tf evaluate run --labelled new_photos --outside other_things
    dbt-tf evaluate face_run arcface.onnx --pixels signed --pairs lfw.bin --ijb IJBB

A finished run keeps its scores, and adds them to its report.
"""

import argparse
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dbt_tf.cli.flags import add_gate_flags, add_layout_flags, keywords
from dbt_tf.options import Tests
from dbt_tf.recipes.recipe import pixel_scaling
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.environment import require_extra, start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.text import printable


def add_flags(parser: argparse.ArgumentParser) -> None:
    about = "a run's folder, finished or not, or a .keras or .onnx file that embeds faces"
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help=about)
    about = "take a run's weights with the highest validation accuracy"
    parser.add_argument("--best", action="store_true", help=about)
    about = "accuracy on these files, in any form that `train` takes"
    add = parser.add_argument_group("for a classifier's run").add_argument
    add("--labelled", type=Path, metavar="DATA", help=about)
    add_layout_flags(parser)

    add = partial(parser.add_argument, type=Path, metavar="DIR")
    add("--outside", help="inputs of no class, from another source than the noise")
    add("--inside", help="real inputs to set against them (default: those that calibrate the gate)")
    add_gate_flags(parser, with_exit=False)

    faces = parser.add_argument_group("for face runs and embedding models")
    add = partial(faces.add_argument, type=Path, metavar="DIR")
    about = "verification on a .bin, or on a list of pairs; may be repeated"
    add("--pairs", metavar="FILE", action="append", default=[], help=about)
    add("--images", help="the aligned crops that a list of pairs names")
    add("--ijb", help="verification on IJBB or IJBC")
    add("--ytf", help="verification on aligned YouTube Faces")
    add("--splits", metavar="FILE", help="YTF's list of pairs (default: splits.txt in --ytf)")
    add("--angles", help="angles within and between people, from a folder per person")
    add("--distractors", help="rank-1 among these crops, with --ijb, or with --gallery and --probes")
    add("--gallery", help="aligned faces, in a folder per person")
    add("--probes", help="other images of those people, laid out alike")

    files = parser.add_argument_group("for .keras and .onnx files")
    about = "the range that it takes: signed (-1..1), unit (0..1), bytes (0..255), or as in --pixels=-2..2"
    files.add_argument("--pixels", type=str.lower, metavar="RANGE", help=about)
    files.add_argument("--bgr", action="store_true", help="it takes blue first, as OpenCV gives it")


def main(args: argparse.Namespace) -> None:
    tests = Tests.of(**keywords(args, "models", "best", "pixels", "bgr"))
    print_scores(args.models, tests, args.pixels, args.bgr, args.best)


def print_scores(
    paths: Sequence[Path], tests: Tests, pixels: str | None = None, bgr: bool = False, best: bool = False
) -> None:
    from dbt_tf.runs.trained import Trained

    files = [path for path in paths if path.suffix.lower() in (".keras", ".onnx")]
    for file in files:
        _check_file(file, tests)
    if (pixels or bgr) and not files:
        raise InputError("--pixels and --bgr are for .keras and .onnx files. A run knows its own")
    if best and files:
        raise InputError(f"--best: needs a run's folder. {files[0]} holds one set of weights")
    if pixels == "auto":
        raise InputError("--pixels auto: expected signed, unit, bytes or a range. Only training works it out")
    if pixels:
        pixel_scaling(pixels)
    folders = [path for path in paths if path not in files]
    snapshots = {path: x for path in folders if not tests.held_out and (x := RunFolder(path).snapshot(best))}
    runs = {path: Trained.read(path) for path in folders if path not in snapshots}
    for run in runs.values() if tests.on_faces else ():
        run.require_protocols()
    start_tensorflow()
    from dbt_tf.deploy.scoring import evaluate_trained
    from dbt_tf.faces.foreign import open_embedder
    from dbt_tf.paper.protocols import open_protocols
    from dbt_tf.reporting.scores import Scores
    from dbt_tf.training.snapshots import read_snapshot, snapshot_title

    embedders = {path: open_embedder(path, pixels, bgr) for path in files}
    protocols = open_protocols(tests, list(runs.values()))
    for path in paths:
        if path in files:
            title, scores = str(path), Scores([protocol.evaluate(embedders[path]) for protocol in protocols])
        elif path in snapshots:
            title, scores = (
                snapshot_title(snapshots[path]),
                evaluate_trained(read_snapshot(snapshots[path]), tests, protocols),
            )
        else:
            title, scores = runs[path].title, evaluate_trained(runs[path].with_networks(), tests, protocols)
        print(printable(title))
        print(textwrap.indent(str(scores), "  "))


def _check_file(path: Path, tests: Tests) -> None:
    """Refuse what someone's face network in a file cannot be scored on."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    for_runs = {"--labelled": tests.labelled, "--outside": tests.outside, "--held-out": tests.held_out}
    for flag, given in for_runs.items():
        if given:
            raise InputError(f"{path}: {flag} needs a run's folder, not a model's file")
    if path.suffix.lower() == ".onnx":
        require_extra("onnx", "onnxruntime")
