"""Score a run or an embedding model on new data, or test a run's gate.

    dbt-tf evaluate run --labelled new_photos --outside other_things
    dbt-tf evaluate face_run arcface.onnx --pixels signed --pairs lfw.bin --ijb IJBB

A run keeps its scores, and adds them to its report.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from dbt_tf.cli.layout_flags import add_layout_flags, choices_of
from dbt_tf.cli.scoring import add_gate_flags, print_evaluation
from dbt_tf.cli.startup import Existing
from dbt_tf.data.layouts import find_layout, list_data
from dbt_tf.deploy.options import Options
from dbt_tf.runs.finished import FaceRun, Run
from dbt_tf.utils.environment import require_extra, start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

_CENTRES = {"signed": "grey", "unit": "unit", "bytes": "none"}
_ON_FACES = ("pairs", "ijb", "ytf", "angles", "distractors")
_NEEDS = {
    "inside": "outside",
    "keep": "outside",
    "gate_score": "outside",
    "calibration": "outside",
    **dict.fromkeys(("label_column", "path_column", "label_pattern", "ignore_tables"), "labelled"),
    "images": "pairs",
    "splits": "ytf",
    "gallery": "probes",
    "probes": "gallery",
}


def add_flags(parser: Any) -> None:
    about = "a finished run's folder, or a .keras or .onnx file that embeds faces"
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help=about)
    about = "accuracy on these files, in any form that `train` takes"
    parser.add_argument_group("for a classifier's run").add_argument(
        "--labelled", type=Path, metavar="DATA", help=about
    )
    add_layout_flags(parser)
    add = partial((gate := parser.add_argument_group("for any run's gate")).add_argument, action=Existing)
    add("--outside", help="inputs of no class, from another source than the noise")
    add("--inside", help="real inputs to set against them (default: those that calibrate the gate)")
    add_gate_flags(gate)
    add = partial(
        parser.add_argument_group("for face runs and embedding models").add_argument, action=Existing
    )
    about = "verification on a .bin, or on a list of pairs; may be repeated"
    add("--pairs", metavar="FILE", default=[], help=about)
    add("--images", help="the aligned crops that a list of pairs names")
    add("--ijb", help="verification on IJBB or IJBC")
    add("--ytf", help="verification on aligned YouTube Faces")
    add("--splits", metavar="FILE", help="YTF's list of pairs (default: splits.txt in --ytf)")
    add("--angles", help="angles within and between people, from a folder per person")
    add("--distractors", help="rank-1 among these crops, with --ijb, or with --gallery and --probes")
    add("--gallery", help="aligned faces, in a folder per person")
    add("--probes", help="other images of those people, laid out alike")
    parser.set_defaults(held_out=None)  # a flag of experiments.angles alone
    files = parser.add_argument_group("for .keras and .onnx files")
    about = "the range that it takes: signed is -1 to 1, unit 0 to 1, bytes 0 to 255"
    files.add_argument("--pixels", type=str.lower, choices=_CENTRES, help=about)
    files.add_argument("--bgr", action="store_true", help="it takes blue first, as OpenCV gives it")


def main(args: argparse.Namespace) -> None:
    models = _check(args)
    start_tensorflow()
    from dbt_tf.deploy.scoring.embedders import open_embedder
    from dbt_tf.reporting.report import refresh_report

    files = [model for model in models if isinstance(model, Path)]
    embedders = {path: open_embedder(path, _CENTRES.get(args.pixels), args.bgr) for path in files}
    protocols = _face_protocols(args, models)
    for model in models:
        if isinstance(model, Path):
            evaluations = [protocol.evaluate(embedders[model]) for protocol in protocols]
        else:
            evaluations = [protocol.score(model) for protocol in protocols] + _on_run(args, model)
            if model.folder.report_data.exists():
                refresh_report(model.path)
        print(model)
        for evaluation in evaluations:
            print_evaluation(evaluation)


def _check(args: argparse.Namespace) -> list[Run | Path]:
    """All that needs no TensorFlow."""
    for flag, needed in {**_NEEDS, **({"gallery": "distractors"} if args.probes else {})}.items():
        if getattr(args, flag) and not getattr(args, needed):
            raise InputError(f"--{flag.replace('_', '-')} needs --{needed}")
    if args.distractors and not (args.ijb or args.gallery):
        raise InputError("--distractors needs --ijb, or --gallery and --probes")
    on_faces = [flag for flag in (*_ON_FACES, "held_out") if getattr(args, flag)]
    if not (on_faces or args.labelled or args.outside):
        raise InputError(
            f"give something to score: {', '.join(f'--{x}' for x in ('labelled', 'outside', *_ON_FACES))}"
        )
    if args.pairs and bool(args.images) != any(path.suffix.lower() != ".bin" for path in args.pairs):
        raise InputError("a list of --pairs needs --images, and a .bin holds its own")
    if args.labelled:
        find_layout(args.labelled)
    models = [_open(path, args, on_faces) for path in args.models]
    if (args.pixels or args.bgr) and not any(isinstance(model, Path) for model in models):
        raise InputError("--pixels and --bgr are for .keras and .onnx files. A run knows its own")
    return models


def _open(path: Path, args: argparse.Namespace, on_faces: list[str]) -> Run | Path:
    if path.suffix.lower() in (".keras", ".onnx"):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if args.labelled or args.outside or args.held_out:
            raise InputError(
                f"{path}: --labelled, --outside and --held-out need a run's folder, not a model's file"
            )
        if path.suffix.lower() == ".onnx":
            require_extra("onnx", "onnxruntime")
        return path
    run = FaceRun(path) if on_faces else Run(path)
    if args.labelled and run.embeds:
        raise InputError(f"--labelled: {path} gives embeddings, not classes. Try --pairs or --angles")
    if args.outside:
        run.gate(args.gate_score)
    return run


def _face_protocols(args: argparse.Namespace, models: list[Any]) -> list[Any]:
    from dbt_tf.deploy.scoring import distractors
    from dbt_tf.deploy.scoring.protocols import (
        YTF,
        Angles,
        IJBVerification,
        PairVerification,
        held_out_people,
    )

    protocols: list[Any] = [PairVerification(path, args.images) for path in args.pairs]
    if args.ijb:
        protocols.append(IJBVerification(args.ijb))
    if args.ytf:
        protocols.append(YTF(args.ytf, args.splits))
    if args.angles:
        protocols.append(Angles.of_folder(args.angles))
    if args.held_out:
        protocols.append(Angles(held_out_people(args.held_out, models)))
    if args.distractors:
        lineup = (
            distractors.folder_lineup(args.gallery, args.probes)
            if args.gallery
            else distractors.ijb_lineup(args.ijb)
        )
        protocols.append(distractors.Distractors(lineup, args.distractors))
    return protocols


def _on_run(args: argparse.Namespace, run: Run) -> list[Any]:
    from dbt_tf.deploy.inputs import open_inputs
    from dbt_tf.deploy.overlap import unseen
    from dbt_tf.deploy.scoring.accuracy import score_labelled
    from dbt_tf.deploy.scoring.gate import Calibration, score_outside

    evaluations = []
    if args.labelled:
        listing = list_data(args.labelled, choices_of(args, args.outside))
        for note in (f"Layout: {listing.layout}.", *listing.notes, *listing.warnings):
            say(note)
        evaluations.append(score_labelled(run, listing))
    if args.outside:
        outside, inside = (path and open_inputs([path], run.recipe) for path in (args.outside, args.inside))
        inside = inside and unseen(run, inside, "--inside")
        evaluations.append(
            score_outside(
                run,
                outside,
                inside,
                Calibration.of(run, Options(args.keep, args.calibration, args.gate_score)),
            )
        )
    return evaluations
