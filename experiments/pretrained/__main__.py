"""Measures the presets for pretrained networks on the samples, and prints a table.

    python -m experiments.pretrained --samples samples animals sounds

Every run is `dbt-tf train` on a CSV of its files, with no setting changed but `flip`.
The same command resumes. On two cores, cifar takes half an hour, and the others minutes.
"""

from pathlib import Path

from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError

_PARTS = ("animals", "sounds", "speakers", "cifar")


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.pretrained", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(_PARTS)}")
    add("--samples", type=existing, metavar="DIR", required=True, help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/pretrained", metavar="DIR", help="default: %(default)s")
    args = parser.parse_intermixed_args(argv)
    if unknown := [part for part in args.parts if part not in _PARTS]:
        raise InputError(f"unknown part {unknown[0]!r}. Choose from: {', '.join(_PARTS)}")
    start_tensorflow()
    from experiments.pretrained.trials import Trials

    trials = Trials(args.samples.resolve(), args.out)
    rows = [row for part in args.parts or _PARTS for row in getattr(trials, part)()]
    print(markdown(["Data", "Score (%)", "Mean", "Each"], rows))


if __name__ == "__main__":
    main()
