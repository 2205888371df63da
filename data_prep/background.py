"""Builds the noise set: square patches of photos that overlap no face that MTCNN finds.

    python -m data_prep.background faces_emore caltech101 --out noise --count 500000

Look at contact_sheet.png before you train. The same command resumes, and a
higher --count adds to the set. If the sources run out, the exit status is 2,
and the set can still be used.

The sources take turns, and patches that need the least enlarging come first.
MTCNN sees photos at up to 640 pixels, so some bystanders get through.
"""

import argparse
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within, locked, require_folder, require_unlocked
from dbt_tf.utils.storage import claim_folder

_LIMITS = {
    "count": (1, 10**8),
    "size": (8, 1024),
    "min_side": (8, 640),
    "per_photo": (1, 100),
    "seed": (0, 2**31),
}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    _check(args)
    start_tensorflow()
    from data_prep.mining.miner import mine
    from data_prep.mining.patches import Settings
    from data_prep.mining.sources import Sources
    from dbt_tf.data.noise.sets import INDEX
    from dbt_tf.runs.migrate import inputs_as_begun

    sources = Sources(args.sources, args.no_people, args.exclude)
    sources = inputs_as_begun(sources, args.out / INDEX, Sources.fingerprint_with_people)
    with locked(args.out):
        mine(sources, Settings(args.size, args.min_side, args.per_photo, args.seed), args.count, args.out)


def _parser() -> Parser:
    parser = Parser("data_prep.background", description=__doc__)
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="SOURCE", help="a folder of photos, or one with a train.rec")
    add("--out", type=Path, required=True, metavar="DIR", help="the noise set's folder")
    about = "patches to make (default: the paper's 500000)"
    add("--count", type=int, default=500_000, metavar="N", help=about)
    add("--size", type=int, default=112, metavar="PIXELS", help="the side of a stored patch (default: 112)")
    about = "the least side of a patch in its photo; those under --size get blurred (default: 24)"
    add("--min-side", type=int, default=24, metavar="PIXELS", help=about)
    about = "most background patches from one photo (default: 4)"
    add("--per-photo", type=int, default=4, metavar="N", help=about)
    about = "photos that you know to show no person, so that MTCNN's detections are kept as hard negatives"
    add("--no-people", type=Path, action="append", default=[], metavar="DIR", help=about)
    about = "leave out files and folders of this name or relative path, such as 'Faces*'; may be repeated"
    add("--exclude", action="append", default=[], metavar="PATTERN", help=about)
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    return parser


def _check(args: argparse.Namespace) -> None:
    for name, (least, most) in _LIMITS.items():
        if not least <= (value := getattr(args, name)) <= most:
            raise InputError(f"--{name.replace('_', '-')} {value}: expected {least:,} to {most:,}")
    if not (sources := [*args.sources, *args.no_people]):
        raise InputError("give at least one SOURCE or --no-people folder (see --help)")
    for source in sources:
        require_folder(source)
        if is_within(args.out, source) and not (source / "train.rec").exists():
            raise InputError(f"--out {args.out}: lies within the source {source}. Choose a folder outside it")
    claim_folder(args.out, "noise.json", "kind", "settings", "finished")
    require_unlocked(args.out)


if __name__ == "__main__":
    main()
