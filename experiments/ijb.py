"""1:1 verification on IJB-B or IJB-C, for finished face runs (Table 5).

    python -m experiments.ijb baseline-run dbt-run --data IJBB

--data holds loose_crop/ and meta/. It prints the true accept rate at false accept
rates from 1e-6 to 1e-1, each with the rate that was really reached.
"""

from dbt_tf.cli.commands.evaluate import print_scores
from dbt_tf.cli.startup import existing, user_errors
from dbt_tf.options import Tests
from experiments.face_runs import runs_parser


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = runs_parser("ijb", __doc__)
    parser.add_argument("--data", type=existing, metavar="DIR", required=True, help="IJBB or IJBC")
    args = parser.parse_args(argv)
    print_scores(args.models, Tests(ijb=args.data))


if __name__ == "__main__":
    main()
