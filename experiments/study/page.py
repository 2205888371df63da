"""Rebuilds the tables and the plot of docs/results.md from the scores of each run. It trains nothing.

    python -m experiments.study.page docs/results.md

The scores are read from beside the page, as results.jsonl, and the plot goes to
results.svg. A table replaces the text between <!-- NAME --> and <!-- end -->.
"""

import re
from dataclasses import replace
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import write_bytes
from experiments.study import plan
from experiments.study.ledger import Ledger

_MARKED = re.compile(rb"<!-- ([\w -]+) -->\s.*?<!-- end -->", re.DOTALL)
_PANELS = {
    "The replication: small networks, nothing tuned": plan.REPLICATE,
    "The paper's network and number of labels": plan.PAPER_SIZE,
    "The same, against a tuned baseline": plan.RESNET110,
    "The best of the search, against a tuned baseline": plan.CONFIRM,
}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.study.page", description=__doc__)
    parser.add_argument("page", type=Path)
    page = parser.parse_args(argv).page
    ledger = Ledger.read(page.with_suffix(".jsonl"))
    from experiments.study.plot import forest
    from experiments.study.schedule import settled

    panels = {title: settled(stage, ledger) for title, stage in _PANELS.items()}
    text, plot = with_tables(page, ledger), forest(panels, ledger)
    write_bytes(page, text)
    write_bytes(picture := page.with_suffix(".svg"), plot)
    print(f"wrote {page} and {picture}, from {len(ledger.lines)} runs")


def with_tables(page: Path, ledger: Ledger) -> bytes:
    from experiments.study.effects import accuracy_table, contrast_table, exit_table, gate_table
    from experiments.study.schedule import settled

    stages = {name: settled(stage, ledger) for name, stage in plan.STAGES.items()}
    planned = {trial.name for stage in stages.values() for trial in stage.trials()}
    if strays := sorted(ledger.lines.keys() - planned):
        raise InputError(f"{ledger.path}: holds {strays[0]}, which the plan lacks. No run may be left out")
    kinds = {
        "accuracy": accuracy_table,
        "gates": gate_table,
        "contrasts": contrast_table,
        "stopped": exit_table,
    }
    tables = {f"{name} {kind}": (table, x) for name, x in stages.items() for kind, table in kinds.items()}
    tables["replicate validation"] = accuracy_table, replace(plan.REPLICATE, splits=("validation",))

    def filled(found: re.Match[bytes]) -> bytes:
        if (name := found[1].decode()) not in tables:
            raise InputError(f"{page}: marks the table {name!r}. Choose from: {', '.join(tables)}")
        table, stage = tables[name]
        return f"<!-- {name} -->\n\n{table(stage, ledger)}\n\n<!-- end -->".encode()

    text, count = _MARKED.subn(filled, page.read_bytes())
    if not count:
        raise InputError(f"{page}: marks no place for a table (see --help)")
    return text


if __name__ == "__main__":
    main()
