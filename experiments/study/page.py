"""Rebuilds the tables and the plot of docs/results.md from the scores of each run. It trains nothing.

    python -m experiments.study.page docs/results.md

The scores are read from beside the page, as results.jsonl, and the plot goes to
results.svg. A table replaces the text between <!-- NAME --> and <!-- end -->.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import write_bytes
from experiments.study import plan
from experiments.study.ledger import Ledger

_MARKED_TABLE = re.compile(rb"<!-- ([\w -]+) -->\s.*?<!-- end -->", re.DOTALL)
_PANELS = {
    "The replication: small networks, nothing tuned": plan.REPLICATE,
    "The paper's network and number of labels": plan.PAPER_SIZE,
    "The same, against a tuned baseline": plan.RESNET110,
}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.study.page", description=__doc__)
    parser.add_argument("page", type=Path)
    page = parser.parse_args(argv).page
    ledger = Ledger.read(page.with_suffix(".jsonl"))
    # The slow imports wait until they are needed, so that --help and mistakes are answered at once.
    from experiments.study.plot import forest_plot
    from experiments.study.schedule import with_tuned_settings

    text = with_tables(page, ledger)
    panels = {title: with_tuned_settings(stage, ledger) for title, stage in _PANELS.items()}
    plot = forest_plot(panels, ledger)
    plot_file = page.with_suffix(".svg")
    write_bytes(page, text)
    write_bytes(plot_file, plot)
    print(f"wrote {page} and {plot_file}, from {ledger.path}")


def with_tables(page: Path, ledger: Ledger) -> bytes:
    """Return the page's text with each marked table rebuilt from the ledger."""
    from experiments.study.schedule import with_tuned_settings
    from experiments.study.tables import accuracy_table, contrast_table, exit_table, gate_table

    _refuse_unplanned_runs(ledger)
    builders = {}
    for name, planned in plan.STAGES.items():
        stage = with_tuned_settings(planned, ledger)
        builders[f"{name} accuracy"] = partial(accuracy_table, stage)
        builders[f"{name} gates"] = partial(gate_table, stage)
        builders[f"{name} contrasts"] = partial(contrast_table, stage)
        builders[f"{name} stopped"] = partial(exit_table, stage)
    on_validation = replace(plan.REPLICATE, splits=("validation",))
    builders["replicate validation"] = partial(accuracy_table, on_validation)

    def rebuild(marked: re.Match[bytes]) -> bytes:
        name = marked[1].decode()
        if name not in builders:
            raise InputError(f"{page}: marks the table {name!r}. Choose from: {', '.join(builders)}")
        return f"<!-- {name} -->\n\n{builders[name](ledger)}\n\n<!-- end -->".encode()

    text, count = _MARKED_TABLE.subn(rebuild, page.read_bytes())
    if count == 0:
        raise InputError(f"{page}: marks no place for a table (see --help)")
    return text


def _refuse_unplanned_runs(ledger: Ledger) -> None:
    """Raise `InputError` for a run that no table would show, unless it belongs to a finished stage."""
    planned = {trial.name for stage in plan.STAGES.values() for trial in stage.trials()}
    for name in sorted(ledger.lines):
        stage_name, _, _ = name.partition("/")
        if name not in planned and stage_name not in plan.FINISHED_STAGES:
            raise InputError(f"{ledger.path}: holds {name}, which the plan lacks. No run may be left out")


if __name__ == "__main__":
    main()
