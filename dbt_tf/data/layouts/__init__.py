"""The table of the forms that a user's labelled data may have. Imports a reader only to read."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from dbt_tf.data.names import TFDS, is_tfds
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError

if TYPE_CHECKING:
    from dbt_tf.data.layouts.entries import Listing


@dataclass(frozen=True)
class Choices:
    """The flags of the same names. `passed_over` are folders that hold no classes, such as the noise."""

    label_column: str | None = None
    path_column: str | None = None
    label_pattern: re.Pattern[str] | None = None
    ignore_tables: bool = False
    group: str | None = None
    passed_over: tuple[Path, ...] = ()

    def refuse(self, why: str, *names: str) -> None:
        """Of these flags, or without any, of all."""
        for name in names or vars(self).keys() - {"passed_over"}:
            if getattr(self, name):
                raise InputError(f"--{name.replace('_', '-')}: would have no effect, as {why}")


class Layout(NamedTuple):
    """`reader` names a function from the path and the `Choices` to a `Listing`."""

    claims: Callable[[Path], bool]
    reader: str


LAYOUTS = [  # the first that claims a path reads it
    Layout(is_tfds, "dbt_tf.data.layouts.tfds:list_tfds"),
    Layout(
        lambda x: editions.is_first() and x.exists(),
        "dbt_tf.data.layouts.first_edition:list_as_then",
    ),
    Layout(Path.is_dir, "dbt_tf.data.layouts.folder:list_folder"),
    Layout(Path.exists, "dbt_tf.data.layouts.table:list_table"),
]


def find_layout(data: Path) -> Layout:
    if (layout := next((layout for layout in LAYOUTS if layout.claims(data)), None)) is None:
        hint = "" if data.suffix or len(data.parts) > 1 else f". For tensorflow-datasets, write {TFDS}{data}"
        raise InputError(f"{data}: no such folder or file{hint}")
    return layout


def list_data(data: Path, choices: Choices | None = None) -> Listing:
    return resolve_name(find_layout(data).reader)(data, choices or Choices())
