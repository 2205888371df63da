"""Measures early exits, int8 files, face recognisers and events in recordings, and prints a table.

    python -m experiments.shipping --samples samples animals gallery

No setting is changed, and the same command resumes. Run it on an idle machine.
On two cores, all of it takes about 45 minutes.
"""

from pathlib import Path
from pkgutil import resolve_name

from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

_PARTS = {  # the module that holds each
    **dict.fromkeys(("animals", "int8", "digits"), "exits"),
    **dict.fromkeys(("faces", "gallery"), "people"),
    **dict.fromkeys(("recogniser", "table2"), "recogniser"),
    "strangers": "strangers",
    **dict.fromkeys(("recordings", "recording_times"), "recordings"),
}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.shipping", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(_PARTS)}")
    add("--samples", type=existing, metavar="DIR", required=True, help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/shipping", metavar="DIR", help="default: %(default)s")
    args = parser.parse_intermixed_args(argv)
    if unknown := [part for part in args.parts if part not in _PARTS]:
        raise InputError(f"unknown part {unknown[0]!r}. Choose from: {', '.join(_PARTS)}")
    start_tensorflow()
    from experiments.pretrained.trials import Trials

    trials, rows = Trials(args.samples.resolve(), args.out), []
    for part in args.parts or _PARTS:
        for figure, value in resolve_name(f"{__package__}.{_PARTS[part]}:{part}")(trials):
            rows.append([part, figure, value])
            say("; ".join(rows[-1]))
    print(markdown(["Part", "Figure", "Value"], rows))


if __name__ == "__main__":
    main()
