"""The receptive fields that most activate a layer, in a row for each finished face run (Fig. 3).

    python -m experiments.receptive_fields dbt-run baseline-run --data lfw_aligned

The paper shows layer 15 of Inception-ResNet-v1, which experiments.face_inception trains.
"""

from pathlib import Path

from dbt_tf.cli.startup import Parser, at_least, existing, user_errors
from dbt_tf.utils.files import write_bytes
from experiments.face_runs import open_runs, runs_parser

_FIELDS = 10


@user_errors()
def main(argv: list[str] | None = None) -> None:
    runs = open_runs(args := _parser().parse_args(argv))
    from dbt_tf.faces.people import sample_faces
    from dbt_tf.faces.raw_photos import refuse_raw_photos
    from dbt_tf.paper.figures import picture_rows
    from dbt_tf.paper.receptive_fields import strongest_fields, tiles

    faces, rows = sample_faces(args.data, args.images), {}
    refuse_raw_photos(faces)
    for number, run in enumerate(runs, start=1):
        backbone = run.folder.load()
        fields = strongest_fields(backbone, args.layer, faces, _FIELDS)
        label = f"{number}. {run.recipe.method}\nseed {run.recipe.seed}"
        rows[label] = tiles(fields, faces, backbone.input_shape[1])
        print(f"{number}. {run.title}")
        for field in fields:
            print(f"  channel {field.channel:>3}  box {field.box}  {faces.name(field.image)}")
    title = f"The most activated neurons of layer {args.layer}, over {len(faces):,} faces"
    write_bytes(args.out, picture_rows(title, rows))
    print(f"picture: {args.out}")


def _parser() -> Parser:
    parser = runs_parser("receptive_fields", __doc__)
    add = parser.add_argument
    add("--data", type=existing, metavar="DIR", required=True, help="aligned faces: any folder, or a pack")
    add(
        "--layer",
        type=lambda text: int(text) if text.isdecimal() else text,
        default=15,
        help="a count of weight layers, as for split, or a layer's name (default: 15)",
    )
    add("--images", type=at_least(1), default=2000, metavar="N", help="faces to search (default: 2000)")
    add("--out", type=Path, default="receptive_fields.png", metavar="FILE", help="default: %(default)s")
    return parser


if __name__ == "__main__":
    main()
