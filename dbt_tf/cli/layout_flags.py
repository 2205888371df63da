"""The flags that settle how labelled data is read."""

import argparse
import re
from pathlib import Path
from typing import Any

from dbt_tf.data.layouts import Choices


def add_layout_flags(parser: argparse.ArgumentParser) -> Any:
    """Returns their section of the help."""
    add = (section := parser.add_argument_group("where the labelled data leaves doubt")).add_argument
    add("--label-column", metavar="NAME", help="the table's column of classes, by title or number")
    add("--path-column", metavar="NAME", help="its column of files")
    about = r"takes the class from the path: '(\w+)\.\d+\.jpg' finds cat in cat.1.jpg"
    add("--label-pattern", type=_pattern, metavar="REGEX", help=about)
    add("--ignore-tables", action="store_true", help="reads the folders alone, and no table or list in them")
    return section


def choices_of(args: argparse.Namespace, *passed_over: Path | None) -> Choices:
    return Choices(
        args.label_column,
        args.path_column,
        args.label_pattern,
        args.ignore_tables,
        getattr(args, "group", None),
        tuple(filter(None, passed_over)),
    )


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error
