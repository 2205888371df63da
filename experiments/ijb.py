"""1:1 verification on IJB-B or IJB-C, for finished face runs (Table 5).

    python -m experiments.ijb baseline-run dbt-run --data IJBB

--data holds loose_crop/ and meta/. It prints the true accept rate at false accept
rates from 1e-6 to 1e-1, each with the rate that was really reached.
"""

from pathlib import Path

from dbt_tf.cli.scoring import open_runs, print_scores, scoring_parser
from dbt_tf.cli.startup import user_errors


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        parser = scoring_parser("ijb", __doc__)
        parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="IJBB or IJBC")
        runs = open_runs(args := parser.parse_args(argv))
        from dbt_tf.scoring.protocols import IJBVerification

        print_scores(runs, IJBVerification(args.data))


if __name__ == "__main__":
    main()
