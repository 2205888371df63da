"""The angles between and within people, for finished face runs (Table 7).

    python -m experiments.angles baseline-run dbt-run --data lfw_aligned

All are in degrees and are means over people: from a person's centre to the nearest
other centre, to the person's own images, and to all other centres.
"""

from pathlib import Path

from dbt_tf.cli.scoring import HELD_OUT_HELP, open_runs, print_scores, scoring_parser
from dbt_tf.cli.startup import user_errors


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        parser = scoring_parser("angles", __doc__)
        add = parser.add_mutually_exclusive_group(required=True).add_argument
        add("--data", type=Path, metavar="DIR", help="aligned faces: a folder per person, or a pack")
        add("--held-out", type=Path, metavar="DIR", help=HELD_OUT_HELP)
        runs = open_runs(args := parser.parse_args(argv))
        from dbt_tf.scoring.protocols import Angles, held_out_people

        print_scores(
            runs, Angles.of_folder(args.data) if args.data else Angles(held_out_people(args.held_out, runs))
        )


if __name__ == "__main__":
    main()
