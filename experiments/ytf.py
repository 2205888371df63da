"""Video verification on YouTube Faces, for finished face runs (Table 4, right).

python -m data_prep.align frame_images_DB --out ytf
python -m experiments.ytf baseline-run dbt-run --data ytf --splits splits.txt
"""

from pathlib import Path

from dbt_tf.cli.scoring import open_runs, print_scores, scoring_parser
from dbt_tf.cli.startup import user_errors


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        parser = scoring_parser("ytf", __doc__)
        add = parser.add_argument
        add("--data", type=Path, required=True, metavar="DIR", help="aligned frames, as Name/video/frame")
        add("--splits", type=Path, metavar="FILE", help="the list of pairs (default: splits.txt in --data)")
        runs = open_runs(args := parser.parse_args(argv))
        from dbt_tf.scoring.protocols import YTF

        print_scores(runs, YTF(args.data, args.splits))


if __name__ == "__main__":
    main()
