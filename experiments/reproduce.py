"""Makes or resumes the runs behind one of the paper's tables, and prints it beside the paper's figures.

    python -m experiments.reproduce --table 10 --dry-run
    python -m experiments.reproduce --table 10 --cifar10 tfds:cifar10 --noise noise --seeds 3

Cells whose data is not given are left out, and say so. With no data at all, it
prints what --out already holds. Tables share the runs that they have in common.
"""

from pathlib import Path

from dbt_tf.cli.flags import add_recipe_flags
from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.data.names import TFDS
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_replaceable, write_bytes
from dbt_tf.utils.progress import say
from experiments.tables.cells import DATA
from experiments.tables.paper import TABLES
from experiments.tables.plan import Plan
from experiments.tables.sizes import mining_cost


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    table = TABLES[args.table]
    data = {name: path for name in DATA if (path := getattr(args, name))}
    used = dict.fromkeys(name for cell in table.cells for name in (*cell.needs, *cell.run.noise))
    for name, path in data.items():
        if name not in used:
            say(f"--{name}: Table {args.table} does not use it")
        elif not (path.exists() or str(path).startswith(TFDS)):
            raise InputError(f"--{name} {path}: no such folder")
    plan = Plan(table, data, args.out, args.preset, args.seeds, tuple(args.settings), args.only)
    plan.check()
    path = args.out / args.preset / f"table-{args.table}.md"
    require_replaceable(path, b"The paper's figures are single runs.")
    if args.dry_run:
        print(f"# Table {args.table}. {table.title}")
        for name in used:
            print(f"#   --{name} {data.get(name, '(not given)')}: {DATA[name]}")
        if "noise" in used:
            print(f"# {mining_cost()}")
        print(*plan.listing(), sep="\n")
        plan.rehearse()
        return
    plan.carry_out()
    from experiments.tables.printing import render

    print(text := render(args.table, plan))
    if path.parent.exists():
        write_bytes(path, f"{text}\n".encode())
        say(f"saved as {path}")


def _parser() -> Parser:
    listed = "\n".join(f"  {number:>2}  {table.title}" for number, table in TABLES.items())
    parser = Parser("experiments.reproduce", description=__doc__, epilog=f"tables:\n{listed}")
    add = parser.add_argument
    add("--table", type=int, choices=TABLES, required=True, metavar="N", help="1 to 11")
    add("--out", type=Path, default="runs/reproduce", metavar="DIR", help="default: %(default)s")
    add("--preset", type=str.lower, choices=("paper", "small"), default="paper", help="default: paper")
    add_recipe_flags(parser, seeds=1)
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*resnext*'")
    add("--dry-run", action="store_true", help="list the runs and their cost, check the data; train nothing")
    group = parser.add_argument_group("data")
    for name, about in DATA.items():
        group.add_argument(f"--{name}", type=Path, metavar="DIR", help=about)
    return parser


if __name__ == "__main__":
    main()
