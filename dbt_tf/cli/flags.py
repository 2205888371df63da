"""The flags that several commands share. Each has the name of a keyword in `dbt_tf.api` or `GatedModel`."""

import argparse
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dbt_tf.cli.startup import at_least
from dbt_tf.data.layouts import Choices
from dbt_tf.options import FALSE_MATCH_RATE
from dbt_tf.recipes import defaults
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.jobs import Job
from dbt_tf.training.own_data import shared_job

_DATA_HELP = """
DATA is an unpacked download of images or sounds, with a folder per class or a table
of labels somewhere in it; such a table; or tfds:NAME. --dry-run shows how it is read.
The default preset needs --noise only if there is a single class. Without --noise,
the other presets make noise from scrambled images, or from the pauses in sound."""


def keywords(args: argparse.Namespace, *leaving_out: str) -> dict[str, Any]:
    """Return the flags as keywords for the command's one call."""
    return {name: value for name, value in vars(args).items() if name not in ("main", *leaving_out)}


def job_of(args: argparse.Namespace) -> Job:
    """Return the job for a dry run of `train` or `compare`, which has no call in Python."""
    choices = Choices.of(
        args.label_column, args.path_column, args.label_pattern, args.ignore_tables, args.group
    )
    named = {"backbone": args.backbone, "gate_score": args.gate_score}
    return shared_job(args.data, args.out, args.noise, choices, args.settings, **named)


def add_own_data_flags(parser: argparse.ArgumentParser, with_faces: bool = False) -> None:
    """Add what `train` and `compare` share."""
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the labelled files")
    add("--out", type=Path, metavar="DIR", help="gets the results; the same command resumes it")
    about = "unlabelled files of no class, or a set made by data_prep; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)
    about = "files of no class, from another source, to test the gate on"
    add("--outside", type=Path, action="append", default=[], metavar="DIR", help=about)
    about = "hf://OWNER/NAME or its folder (DINOv2, ViT, Whisper), one of ours or Keras's, or a .keras file"
    if with_faces:
        about += "; for faces, an .onnx or .keras face network (default: SFace)"
    add("--backbone", metavar="NAME", help=about)
    about = (
        "pretrained keeps a public network frozen, and finetune then trains it. From scratch, small is for a "
        "CPU and large for a GPU (default: pretrained, or for compare and for any setting of training, small)"
    )
    if with_faces:
        about += ". faces makes a face recogniser"
    names = (*defaults.PRESETS, defaults.FACES) if with_faces else defaults.PRESETS
    add("--preset", type=str.lower, choices=names, help=about)
    _add_score_flag(
        parser, "with a pretrained network mahalanobis, or react for several classes of sound; else softmax"
    )
    add("--dry-run", action="store_true", help="check the data, print the recipe as JSON; train nothing")
    add_layout_flags(parser, with_group=True)
    presets = {
        f"{preset}, for {kind}": defaults.preset_for(preset, kind == "sound")
        for preset in (defaults.PRETRAINED, "small")
        for kind in ("images", "sound")
    }
    parser.description = f"{parser.description}{_DATA_HELP}"
    parser.epilog = (
        f"{list_settings(presets)}\n\nThe data and the backbone change some: --dry-run shows them."
    )


def add_layout_flags(parser: argparse.ArgumentParser, with_group: bool = False) -> None:
    add = parser.add_argument_group("where the labelled data leaves doubt").add_argument
    add("--label-column", metavar="NAME", help="the table's column of classes, by title or number")
    add("--path-column", metavar="NAME", help="its column of files")
    about = r"takes the class from the path: '(\w+)\.\d+\.jpg' finds cat in cat.1.jpg"
    add("--label-pattern", metavar="REGEX", help=about)
    add("--ignore-tables", action="store_true", help="reads the folders alone, and no table or list in them")
    if with_group:
        about = (
            "keeps each speaker, scene or fold on one side of the split: a column, or a pattern in the path"
        )
        add("--group", metavar="NAME|REGEX", help=about)


def add_recipe_flags(parser: argparse.ArgumentParser, seeds: int | None = None) -> None:
    """Add `--set` and `--seed`. Given a default number of `seeds`, add `--seeds` in place of `--seed`."""
    add = parser.add_argument
    if seeds:
        about = f"run seeds 0 to N-1; 2 or more give intervals (default: {seeds})"
        add("--seeds", type=at_least(1), default=seeds, metavar="N", help=about)
    else:
        about = "methods that share a seed are paired (default: 0)"
        add("--seed", type=int, default=0, metavar="N", help=about)
    about = "change the recipe"
    add("--set", dest="settings", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=about)


def add_gate_flags(parser: argparse.ArgumentParser, with_exit: bool = True) -> None:
    add = parser.add_argument
    _add_score_flag(parser, "the run's own")
    add(
        "--keep",
        type=share,
        metavar="SHARE",
        help="the share of real inputs that the gate is to accept (default: 0.95)",
    )
    about = "real inputs that the run never trained on, to calibrate the gate (default: its validation split)"
    add("--calibration", type=Path, metavar="DIR", help=about)
    if with_exit:
        about = "save time: what DBT's head refuses skips the later layers"
        add("--early-exit", action="store_true", help=about)


def add_face_flags(parser: argparse.ArgumentParser, for_photos: bool = False) -> None:
    add = parser.add_argument_group("for a face run").add_argument
    about = "a folder of photos for each person to name, or one photo (default: the run's own people)"
    add("--gallery", type=Path, metavar="DIR", help=about)
    about = f"of strangers who get a name (default: {FALSE_MATCH_RATE})"
    add("--false-match-rate", type=share, metavar="SHARE", help=about)
    add("--threshold", type=float, metavar="COSINE", help="the similarity above which a face gets a name")
    if for_photos:
        add("--find-faces", action="store_true", help="search even images with the size of an aligned crop")
        add("--embeddings", action="store_true", help="add each face's embedding, to group strangers by")


def list_settings(presets: Mapping[str, Recipe]) -> str:
    return "\n\n".join(
        f"settings of {name}:\n" + textwrap.indent(textwrap.fill("  ".join(recipe.settings()), 76), "  ")
        for name, recipe in presets.items()
    )


def share(text: str) -> float:
    """Parse an argument such as `0.99` or `99%`."""
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, or one with a %, not {text!r}")
    return value


def _add_score_flag(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"what the gate judges by: {', '.join(GATE_SCORES)} (default: {default})"
    parser.add_argument("--gate-score", type=str.lower, choices=GATE_SCORES, metavar="NAME", help=about)
