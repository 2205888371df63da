"""Train a classifier that refuses what it does not know, and test whether DBT helps it.

    dbt-tf train photos --out run

DBT is Detection Booster Training.
"""

import dbt_tf
from dbt_tf.cli.commands import compare, doctor, evaluate, export, predict, report, train
from dbt_tf.cli.startup import Parser, user_errors


def main(argv: list[str] | None = None) -> None:
    parser = Parser(prog="dbt-tf", description=__doc__, epilog="dbt-tf COMMAND --help explains each.")
    parser.add_argument("--version", action="version", version=f"dbt-tf {dbt_tf.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (train, predict, compare, evaluate, export, report, doctor):
        name, about = command.__name__.rpartition(".")[2], command.__doc__ or ""
        own = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        command.add_flags(own)
        own.set_defaults(main=command.main)
    with user_errors():
        args = parser.parse_args(argv)
        args.main(args)
