"""Video verification on YouTube Faces, for finished face runs (Table 4, right).

    python -m data_prep.align frame_images_DB --out ytf --keep-missed
    python -m experiments.ytf baseline-run dbt-run --data ytf --splits splits.txt

A video is the mean of its frames' unit embeddings, which are not mirrored.
With splits_corrected.txt, the corrected labels count.
"""

from dbt_tf.cli.commands.evaluate import print_scores
from dbt_tf.cli.startup import existing, user_errors
from dbt_tf.options import Tests
from experiments.face_runs import runs_parser


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = runs_parser("ytf", __doc__)
    add = parser.add_argument
    add("--data", type=existing, metavar="DIR", required=True, help="aligned frames, as Name/video/frame")
    add("--splits", type=existing, metavar="FILE", help="the list of pairs (default: splits.txt in --data)")
    args = parser.parse_args(argv)
    print_scores(args.models, Tests(ytf=args.data, splits=args.splits))


if __name__ == "__main__":
    main()
