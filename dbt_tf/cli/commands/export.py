"""Write a run as SavedModel, TFLite or ONNX, with its preprocessing and class names.

    dbt-tf export run --out model.onnx --gate
    dbt-tf export run --out model.onnx --early-exit --int8

The file takes RGB bytes of any size, or mono samples at 16 kHz. It is kept only if,
in its own runtime, it answers as the run does.
"""

import argparse
from pathlib import Path
from typing import Any

from dbt_tf.cli.scoring import add_exit_flag, add_gate_flags, options_of
from dbt_tf.deploy.exporting import PACKAGES
from dbt_tf.recipes.recipe import ImageRecipe, SpeakerRecipe
from dbt_tf.reporting.tables import markdown
from dbt_tf.runs.finished import Run
from dbt_tf.runs.measurements import place_of, read_validation_sample
from dbt_tf.utils.environment import require_extra, start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import claim_folder
from dbt_tf.utils.progress import say

_SUFFIXES = {"savedmodel": "", "tflite": ".tflite", "onnx": ".onnx"}
_TOLERATED_LOSS = 0.01
_SAVED_MODEL = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run's folder")
    about = "default: by the ending of --out, or else savedmodel"
    add("--format", type=str.lower, choices=_SUFFIXES, help=about)
    add("--out", type=Path, metavar="PATH", help="default: in RUN/exported")
    add("--gate", action="store_true", help="also give in_domain_score, and whether that is accepted")
    add_gate_flags(parser)
    add_exit_flag(parser)
    add("--int8", action="store_true", help="8-bit weights, for ONNX or TFLite; prints what that changes")


def main(args: argparse.Namespace) -> None:
    run, options = Run(args.run), options_of(args)
    args.gate = args.gate or args.early_exit or bool(args.gate_score)
    kind, out = _destination(args, run)
    if not isinstance(run.recipe, ImageRecipe | SpeakerRecipe):
        raise InputError(f"{run.path}: takes neither images nor sound")
    if not args.gate and (args.keep or args.calibration):
        raise InputError("--keep and --calibration set the gate, so they need --gate")
    options.check(run)
    gate, names = args.gate and run.gate(args.gate_score), [] if run.embeds else run.class_names
    sample = _sample(args, run, kind)
    require_extra(kind, *PACKAGES[kind])
    start_tensorflow()
    from dbt_tf.deploy.exporting.export import export
    from dbt_tf.deploy.exporting.int8 import export_int8
    from dbt_tf.deploy.exporting.portable import portable
    from dbt_tf.deploy.exporting.serving import Serving
    from dbt_tf.deploy.scoring.gate import Calibration
    from dbt_tf.deploy.thresholds import Stages, gated

    stages = gated(run, Calibration.of(run, options), args.early_exit) if gate else Stages(run.predictor())
    limit = None if stages.threshold is None else (gate, stages.threshold)
    serving = Serving(portable(stages.predictor), names, limit)
    if args.int8:
        serving, *measured = export_int8(serving, kind, out, sample)
        outputs = sorted(measured[0].answers)
    else:
        outputs = export(serving, kind, out, sample)
    takes = (
        "uint8 RGB of (batch, height, width, 3)"
        if isinstance(run.recipe, ImageRecipe)
        else "float32 of (batch, samples), from -1 to 1 at 16 kHz"
    )
    print(f"{kind}: {out}\ninput: {serving.signature.name}, {takes}\noutputs: {', '.join(outputs)}")
    if args.early_exit:
        print(f"stopped at {place_of(run.split)}: head_score < {serving.predictor.exit_below:.5g}")
    if serving.gate:
        print(f"accepted: in_domain_score >= {serving.gate[1]:.5g} ({gate})")
    if args.int8:
        _print_change(*measured, count=len(sample["labels"]))


def _sample(args: argparse.Namespace, run: Run, kind: str) -> dict[str, Any]:
    """The validation inputs on which the file is tried, if it needs any."""
    if args.int8 and kind == "savedmodel":
        raise InputError("--int8: SavedModel has no quantiser. Give an --out that ends in .onnx or .tflite")
    needed = args.int8 or (args.early_exit and run.folder.validation_sample.exists())
    if not (sample := read_validation_sample(run.folder) if needed else {}) and args.int8:
        raise InputError(f"--int8: {run.path} had no validation split, on which to measure the loss")
    return sample


def _print_change(*measured: Any, count: int) -> None:
    header, (before, after) = (
        ["Weights", "Size", "Time per input", f"Accuracy on {count:,} validation inputs"],
        measured,
    )
    rows = [
        [name, f"{x.size / 1e6:.2f} MB", f"{1000 * x.seconds:.1f} ms", f"{x.accuracy:.1%}"]
        + [f"{x.answers[key].mean():.1%}" for key in x.answers.keys() & {"accepted"}]
        for name, x in zip(("float32", "int8"), measured, strict=True)
    ]
    print(markdown([*header, "Accepted"][: len(rows[0])], rows))
    if before.accuracy - after.accuracy > _TOLERATED_LOSS:
        say(f"warning: int8 loses {100 * (before.accuracy - after.accuracy):.1f} points of accuracy")


def _destination(args: argparse.Namespace, run: Run) -> tuple[str, Path]:
    suffix = args.out.suffix.lower() if args.out else ""
    implied = next((kind for kind, own in _SUFFIXES.items() if own and own == suffix), None)
    kind = args.format or implied or "savedmodel"
    if implied not in (None, kind) or suffix in (".keras", ".h5"):
        hint = "" if implied else f". The Keras model is {run.folder.inference_model}"
        raise InputError(f"--out {args.out}: its ending does not suit the format {kind}{hint}")
    name = "early-exit" if args.early_exit else "gated" if args.gate else "model"
    out = args.out or run.folder.exported / f"{name}{'-int8' * args.int8}{_SUFFIXES[kind]}"
    if kind == "savedmodel":
        claim_folder(out, "saved_model.pb")
        if strangers := {path.name for path in out.glob("*")} - _SAVED_MODEL:
            raise InputError(
                f"--out {out}: would be replaced, but also holds {min(strangers)}. Choose another"
            )
    elif out.is_dir():
        raise InputError(
            f"--out {out}: is a folder. Expected a file's name, such as {out / f'model{_SUFFIXES[kind]}'}"
        )
    elif out.exists() and not implied:
        raise InputError(
            f"--out {out}: exists, and its name does not end in {_SUFFIXES[kind]}. Choose another"
        )
    return kind, out
