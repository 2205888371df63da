"""Measures speed and memory, each beside its peer in the same run, and prints a table.

    python -m experiments.benchmarks --photos lfw/images
    python -m experiments.benchmarks face_input ijb

Run it on an idle machine. All of it takes about 20 minutes on two cores.
Only mining and naming need real data. With GPUs, training is measured on them.
"""

import os
import tempfile
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say
from experiments.benchmarks.measuring import Options, Row, measure

BENCHMARKS = {  # the module that holds each
    "dbt_step": "steps",
    "training": "steps",
    "run_loop": "runs",
    "flat_memory": "runs",
    "face_input": "face_input",
    "mining": "mining",
    "naming": "naming",
    "ijb": "ijb",
    "startup": "startup",
    "large_pack": "growth",
    "ijb_growth": "growth",
}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
    add("--photos", type=Path, metavar="DIR", help="photos of people to mine and to name, such as LFW's")
    add("--sface", type=Path, metavar="FILE", help="SFace's ONNX file, to name them with")
    add("--quick", action="store_true", help="tiny sizes, which only show that the benchmarks run")
    args = parser.parse_intermixed_args(argv)
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        raise InputError(f"unknown benchmark {unknown[0]!r}. Choose from: {', '.join(BENCHMARKS)}")
    if args.photos and not args.photos.is_dir():
        raise InputError(f"--photos {args.photos}: no such folder")

    rows: list[Row] = []
    for name in args.names or BENCHMARKS:
        say(f"measuring {name}")
        done = len(rows)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                rows += measure(
                    BENCHMARKS[name], name, Options(Path(scratch), args.photos, args.quick, args.sface)
                )
            except ChildProcessError as error:
                rows.append(Row.left_out(name, str(error)))
        for row in rows[done:]:  # at once, so that an interruption loses nothing
            say("  " + "; ".join(filter(None, row.cells(judged=not args.quick))))
    print(f"{os.cpu_count()} cores. A ratio is the median over the rounds, with its quartiles.\n")
    header = ["Work", "Ours", "Peer", "Result", "Target", "Met"]
    print(markdown(header, [row.cells(judged=not args.quick) for row in rows]))


if __name__ == "__main__":
    main()
