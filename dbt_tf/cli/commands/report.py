"""Write the page of a run or a comparison again, and print a comparison's verdict.

    dbt-tf report comparison

An unfinished comparison gets a page on the seeds that it has so far.
"""

import argparse
from pathlib import Path

from dbt_tf.runs.comparison import ComparisonFolder


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run or a comparison")


def main(args: argparse.Namespace) -> None:
    from dbt_tf.reporting.report import refresh_report
    from dbt_tf.reporting.summary import summarise_comparison

    if (comparison := ComparisonFolder(args.folder)).plan_file.exists():
        print(summarise_comparison(comparison))
    else:
        refresh_report(args.folder)
        print(f"report: {comparison.report}")
