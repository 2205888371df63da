"""Write the page of a run, a comparison or a study again, and print any verdict.

    dbt-tf report comparison

An unfinished comparison or study gets a page on the seeds that it has so far.
"""

import argparse
from pathlib import Path

from dbt_tf.runs.comparison import ComparisonFolder
from dbt_tf.studies.folder import StudyFolder


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, a comparison or a study")


def main(args: argparse.Namespace) -> None:
    from dbt_tf.reporting.report import refresh_report
    from dbt_tf.reporting.summary import summarise_comparison
    from dbt_tf.studies.summary import summarise_study

    if (comparison := ComparisonFolder(args.folder)).plan_file.exists():
        print(summarise_comparison(comparison))
    elif (study := StudyFolder(args.folder)).plan_file.exists():
        print(summarise_study(study))
    else:
        refresh_report(args.folder)
        print(f"report: {comparison.report}")
