"""Aligns raw photos: MTCNN's landmarks, then the five-point warp to 112x112.

    python -m data_prep.align my_photos --out my_faces
    python -m data_prep.align lfw --out lfw_aligned --pairs pairs.txt --bin faces_emore/lfw.bin
    python -m data_prep.align frame_images_DB --out ytf --keep-missed

Crops keep their photos' relative paths. Of several faces, the central one is
taken, or in YTF's frames the labelled one. The same command resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.data.names import ALIGNED
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within, locked, require_folder, write_bytes
from dbt_tf.utils.storage import claim_folder
from dbt_tf.utils.text import printable


@user_errors()
def main(argv: list[str] | None = None) -> None:
    _check(args := _parser().parse_args(argv))
    start_tensorflow()
    from data_prep.aligning.crops import Crops, source_fingerprint
    from data_prep.aligning.reference import comparison, read_landmarks
    from dbt_tf.data.formats.pairs import bin_bytes
    from dbt_tf.faces.pairs import read_pair_list
    from dbt_tf.paper.ytf import open_frames
    from dbt_tf.runs.migrate import inputs_as_begun

    photos = inputs_as_begun(open_frames(args.source), args.out / ALIGNED, source_fingerprint)
    pairs = args.pairs and read_pair_list(args.pairs, photos)
    reference = args.compare and read_landmarks(args.compare, photos)
    with locked(args.out):
        crops = Crops(photos, args.out)
        crops.align()

    print(f"{(~crops.missed).sum():,} of {len(crops):,} photos aligned, in {args.out}")
    if crops.missed.any():
        if args.keep_missed:
            crops.keep_missed()
        fate = "were cropped unaligned" if args.keep_missed else "were not aligned"
        example = printable(photos.paths[crops.missed.argmax()])
        print(f"{crops.missed.sum():,} without a face {fate}, such as {example}. landmarks.csv lists all")
    if crops.outsized.any():
        example = printable(photos.paths[crops.outsized.argmax()])
        print(
            f"{crops.outsized.sum():,} have a larger face than the central one that was taken, such as "
            f"{example}. outsized.csv lists all"
        )
    if reference:
        print(*comparison(crops.landmarks, reference, photos), sep="\n")
    if not pairs:
        return
    if len(lacking := pairs.pairs[crops.missed[pairs.pairs]]) and not args.keep_missed:
        raise InputError(
            f"{args.pairs}: names {len(set(lacking)):,} photo(s) in which no face was found, such as "
            f"{photos.paths[lacking[0]]}. Run again with --keep-missed to crop them unaligned"
        )
    content = bin_bytes(replace(pairs, images=crops))
    if args.bin.exists() and args.bin.read_bytes() != content:
        raise InputError(f"--bin {args.bin}: exists, with other content. Remove it, or choose another name")
    write_bytes(args.bin, content)
    print(f"{len(pairs.same):,} pairs, {pairs.same.sum():,} of them same, in {args.bin}")


def _parser() -> Parser:
    parser = Parser("data_prep.align", description=__doc__)
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a folder of photos, at any depth")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the crops")
    add("--pairs", type=Path, metavar="FILE", help="LFW's or CPLFW's list, or lines of two paths and 0 or 1")
    add("--bin", type=Path, metavar="FILE", help="the verification file to write from --pairs")
    add("--keep-missed", action="store_true", help="if no face is found, crop the middle or YTF's place")
    add("--compare", type=Path, metavar="FILE", help="lines of a path and x1 y1 to x5 y5, to measure against")
    return parser


def _check(args: argparse.Namespace) -> None:
    require_folder(args.source)
    if is_within(args.out, args.source):
        raise InputError(f"--out {args.out}: lies within the source. Choose a folder outside it")
    if bool(args.pairs) != bool(args.bin):
        raise InputError("--pairs and --bin go together (see --help)")
    in_a_folder = args.bin and (args.bin.parent.is_dir() or args.bin.parent.resolve() == args.out.resolve())
    if args.bin and (args.bin.suffix.lower() != ".bin" or not in_a_folder):
        raise InputError(f"--bin {args.bin}: expected the name of a .bin file, in a folder that exists")
    claim_folder(args.out, ALIGNED, "source", "photos")


if __name__ == "__main__":
    main()
