"""Builds the noise set: square patches of photos that overlap no face that MTCNN finds.

    python -m data_prep.background faces_emore caltech101 --out noise --count 500000

Look at contact_sheet.png before you train. The same command resumes, and a
higher --count adds to the set.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from dbt_tf.cli.startup import Parser, start_tensorflow, user_errors
from dbt_tf.errors import InputError
from dbt_tf.files import claim_folder, is_within, locked, require_unlocked

_LIMITS = {
    "count": (1, 10**8),
    "size": (8, 1024),
    "min_side": (8, 640),
    "per_photo": (1, 100),
    "seed": (0, 2**31),
}


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        args = _parser().parse_args(argv)
        _check(args)
        start_tensorflow()
        from data_prep.mining.miner import mine
        from data_prep.mining.patches import Settings
        from data_prep.mining.sources import Sources

        sources = Sources(args.sources, args.no_people, args.exclude)
        with locked(args.out):
            mine(sources, Settings(args.size, args.min_side, args.per_photo, args.seed), args.count, args.out)


def _parser() -> Parser:
    parser = Parser("data_prep.background", description=__doc__)
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="SOURCE", help="a folder of photos, or one with a train.rec")
    add("--out", type=Path, required=True, metavar="DIR", help="the noise set's folder")
    add(
        "--count",
        type=int,
        default=500_000,
        metavar="N",
        help="patches to make (default: the paper's 500000)",
    )
    add("--size", type=int, default=112, metavar="PIXELS", help="the side of a stored patch (default: 112)")
    add(
        "--min-side",
        type=int,
        default=24,
        metavar="PIXELS",
        help="the least side of a patch in its photo; those under --size get blurred (default: 24)",
    )
    add(
        "--per-photo",
        type=int,
        default=4,
        metavar="N",
        help="most background patches from one photo (default: 4)",
    )
    add(
        "--no-people",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="photos that you know to show no person, so that MTCNN's detections are kept as hard negatives",
    )
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out files and folders of this name or relative path, such as 'Faces*'; may be repeated",
    )
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    return parser


def _check(args: argparse.Namespace) -> None:
    for name, (least, most) in _LIMITS.items():
        if not least <= (value := getattr(args, name)) <= most:
            raise InputError(f"--{name.replace('_', '-')} {value}: expected {least:,} to {most:,}")
    if not (sources := [*args.sources, *args.no_people]):
        raise InputError("give at least one SOURCE or --no-people folder (see --help)")
    for source in sources:
        if not source.is_dir():
            raise InputError(f"{source}: {'not a folder' if source.exists() else 'no such folder'}")
        if is_within(args.out, source) and not (source / "train.rec").exists():
            raise InputError(f"--out {args.out}: lies within the source {source}. Choose a folder outside it")
    claim_folder(args.out, "noise.json")
    require_unlocked(args.out)


if __name__ == "__main__":
    main()
