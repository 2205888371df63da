"""Write a run as SavedModel, TFLite or ONNX, with its preprocessing and class names.

    dbt-tf export run --out model.onnx --gate

The file takes RGB bytes of any size, or mono samples at 16 kHz. It is kept only if,
in its own runtime, it answers as the run does.
"""

import argparse
from pathlib import Path

from dbt_tf.cli.scoring import add_gate_flags, calibration_of
from dbt_tf.exporting import PACKAGES
from dbt_tf.recipes.recipe import ImageRecipe, SpeakerRecipe
from dbt_tf.runs.finished import Run
from dbt_tf.utils.environment import require_extra, start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import claim_folder

_SUFFIXES = {"savedmodel": "", "tflite": ".tflite", "onnx": ".onnx"}
_SAVED_MODEL = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run's folder")
    about = "default: by the ending of --out, or else savedmodel"
    add("--format", type=str.lower, choices=_SUFFIXES, help=about)
    add("--out", type=Path, metavar="PATH", help="default: in RUN/exported")
    add("--gate", action="store_true", help="also give in_domain_score, and whether that is accepted")
    add_gate_flags(parser)


def main(args: argparse.Namespace) -> None:
    run = Run(args.run)
    args.gate = args.gate or bool(args.gate_score)
    kind, out = _destination(args, run)
    if not isinstance(run.recipe, ImageRecipe | SpeakerRecipe):
        raise InputError(f"{run.path}: takes neither images nor sound")
    if not args.gate and (args.keep or args.calibration):
        raise InputError("--keep and --calibration set the gate, so they need --gate")
    scores = [run.gate(args.gate_score)] if args.gate else []
    names = [] if run.embeds else run.class_names
    require_extra(kind, *PACKAGES[kind])
    start_tensorflow()
    from dbt_tf.exporting.export import export
    from dbt_tf.exporting.portable import portable
    from dbt_tf.exporting.serving import Serving

    predictor = run.predictor(scores)
    gate = (scores[0], calibration_of(args, run).threshold(run, predictor)) if scores else None
    outputs = export(serving := Serving(portable(predictor), names, gate), kind, out)
    takes = (
        "uint8 RGB of (batch, height, width, 3)"
        if isinstance(run.recipe, ImageRecipe)
        else "float32 of (batch, samples), from -1 to 1 at 16 kHz"
    )
    print(f"{kind}: {out}\ninput: {serving.signature.name}, {takes}\noutputs: {', '.join(sorted(outputs))}")
    if gate:
        print(f"accepted: in_domain_score >= {gate[1]:.5g} ({gate[0]})")


def _destination(args: argparse.Namespace, run: Run) -> tuple[str, Path]:
    suffix = args.out.suffix.lower() if args.out else ""
    implied = next((kind for kind, own in _SUFFIXES.items() if own and own == suffix), None)
    kind = args.format or implied or "savedmodel"
    if implied not in (None, kind) or suffix in (".keras", ".h5"):
        hint = "" if implied else f". The Keras model is {run.folder.inference_model}"
        raise InputError(f"--out {args.out}: its ending does not suit the format {kind}{hint}")
    out = args.out or run.folder.exported / f"{'gated' if args.gate else 'model'}{_SUFFIXES[kind]}"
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
