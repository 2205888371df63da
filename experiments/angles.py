"""The angles between and within people, for finished face runs (Table 7).

    python -m experiments.angles baseline-run dbt-run --data lfw_aligned

All are in degrees and are means over people: from a person's centre to the nearest
other centre, to the person's own images, and to all other centres.
"""

from dbt_tf.cli.commands.evaluate import print_scores
from dbt_tf.cli.startup import existing, user_errors
from dbt_tf.options import Tests
from experiments.face_runs import HELD_OUT_HELP, runs_parser


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = runs_parser("angles", __doc__)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--data", type=existing, metavar="DIR", help="aligned faces: a folder per person, or a pack")
    add("--held-out", type=existing, metavar="DIR", help=HELD_OUT_HELP)
    args = parser.parse_args(argv)
    print_scores(args.models, Tests(angles=args.data, held_out=args.held_out))


if __name__ == "__main__":
    main()
