"""Label files with a run, or recognise faces, and say whether each is in its domain.

    dbt-tf predict run new/*.jpg
    dbt-tf predict run new --early-exit --format csv > labels.csv
    dbt-tf predict face_run photos --draw named
    dbt-tf predict model.onnx night.wav --format audacity > events.txt

in_domain_score is the gate's score, which is high for a file like the training ones.
A file is accepted if that reaches the gate's threshold. Unreadable files are named
and left out, and the exit status is then 1.

A recording or a video gets a row for each event, with its start and end in seconds.
"""

import argparse
import sys
from pathlib import Path

from dbt_tf import api
from dbt_tf.cli.flags import add_face_flags, add_gate_flags, keywords
from dbt_tf.options import FRAME_RATE, is_export
from dbt_tf.reporting.rows import WRITERS, Records
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError, UnreadableFiles
from dbt_tf.utils.keywords import require_existing


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run's folder, or its ONNX export, which starts sooner")
    add("files", type=Path, nargs="+", metavar="FILE", help="a file, or a folder of them")
    add("--best", action="store_true", help="take the weights with the highest validation accuracy")
    add("--format", type=str.lower, choices=WRITERS, default="table", help="default: table")
    about = "write pictures into DIR: timelines, named faces, or where DBT's head looked"
    add("--draw", type=Path, metavar="DIR", help=about)
    about = f"the frames to take from each second of a video (default: {FRAME_RATE})"
    add("--frame-rate", type=float, metavar="N", help=about)
    add_gate_flags(parser)
    add_face_flags(parser, for_photos=True)


def main(args: argparse.Namespace) -> None:
    if not is_export(args.run):
        RunFolder(args.run).snapshot(args.best)  # refuses a wrong folder before any other argument
    if missing := [path for path in args.files if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file or folder")
    require_existing("--calibration", args.calibration)
    require_existing("--gallery", args.gallery)
    if args.format == "audacity" and (len(args.files) > 1 or args.files[0].is_dir()):
        raise InputError("--format audacity: a label track is for one file. Give one, or use csv")
    model = api.load(args.run, best=args.best)
    rows = model.stream(args.files, **keywords(args, "run", "best", "files", "format"))
    unreadable = False

    def flushed() -> Records:
        nonlocal unreadable
        try:
            for row in rows:
                yield row
                sys.stdout.flush()
        except UnreadableFiles:  # each has been named, and the output must still be closed
            unreadable = True

    WRITERS[args.format](flushed(), sys.stdout)
    if unreadable:
        sys.exit(1)
