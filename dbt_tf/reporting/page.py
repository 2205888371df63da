"""What every `report.html` shares: its verdict, warnings and tables, and the text that goes with it."""

import base64
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from dbt_tf.reporting import charts
from dbt_tf.reporting.paired import Paired, Table, Verdict
from dbt_tf.reporting.rows import markdown
from dbt_tf.utils.files import write_bytes
from dbt_tf.utils.text import counts_text, encodable, printable, without_absolute_paths


@dataclass(frozen=True, repr=False)
class Summary:
    """What a comparison or a study found. Its text has the tables and the verdict.

    Args:
        verdict: The outcome in plain words, with the figures.
        finding: Against the baseline: `better`, `worse`, `no measurable difference`, `too few seeds to tell`,
            or `no verdict`. It is that of DBT in a comparison, and of the best other arm in a study.
        results: The content of `results.json`: each arm's `scores` and `differences`, with intervals.
        rows: A dictionary for each arm and seed, with its metrics and its `seconds`.
    """

    verdict: str
    finding: str
    report: Path
    results: dict[str, Any]
    rows: list[dict[str, Any]]
    _text: str

    def __str__(self) -> str:
        return f"{self._text}\n\nreport: {self.report}"

    __repr__ = __str__  # which a notebook shows


def as_text(tables: Sequence[Table], verdict: Verdict, warnings: Sequence[str]) -> str:
    parts = [f"{printable(table.caption)}\n\n{markdown(table.header, table.rows)}" for table in tables]
    closing = textwrap.fill(printable(" ".join([*warnings, f"Verdict: {verdict}"])), 100)
    return "\n\n".join([*parts, "± gives the 95% interval over seeds.", closing])


def tidy_rows(metrics: Sequence[Paired]) -> list[dict[str, Any]]:
    """Return a row for each arm and seed."""
    main = metrics[0]
    return [
        {"arm": arm, "seed": seed, "seconds": float(main.seconds[arm][number])}
        | {metric.metric: float(metric.values[arm][number]) for metric in metrics}
        for arm in main.values
        for number, seed in enumerate(main.seeds)
    ]


def differences_chart(main: Paired) -> str:
    factor, unit = (100, "points") if main.is_share else (1, main.metric)
    gains = {arm: factor * main.differences(arm) for arm in main.others}
    return svg(charts.differences(gains, f"{unit} above the baseline", main.among))


def write_page(path: Path, template: str, **content: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dbt_tf.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"short": without_absolute_paths, "counted": counts_text}
    write_bytes(path, encodable(environment.get_template(f"{template}.html.jinja").render(content)).encode())


def svg(data: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(data).decode()}"
