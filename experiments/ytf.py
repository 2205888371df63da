"""Video verification on YouTube Faces, for finished face runs (Table 4, right).

python -m data_prep.align frame_images_DB --out ytf
python -m experiments.ytf baseline-run dbt-run --data ytf --splits splits.txt
"""

from dbt_tf.cli.startup import Existing, user_errors
from experiments.face_runs import evaluate_runs, runs_parser


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = runs_parser("ytf", __doc__)
    add = parser.add_argument
    add("--data", dest="ytf", action=Existing, required=True, help="aligned frames, as Name/video/frame")
    add("--splits", action=Existing, metavar="FILE", help="the list of pairs (default: splits.txt in --data)")
    evaluate_runs(parser.parse_args(argv))


if __name__ == "__main__":
    main()
