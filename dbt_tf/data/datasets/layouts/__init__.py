"""The table of the forms that a user's labelled data may have. Imports a reader only to read."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from dbt_tf.data.names import TFDS, is_tfds
from dbt_tf.utils.errors import InputError

if TYPE_CHECKING:
    from dbt_tf.data.datasets.listing import Listing


class Layout(NamedTuple):
    """`reader` names a function from the path, and the folders that hold no classes, to a `Listing`."""

    claims: Callable[[Path], bool]
    reader: str


LAYOUTS = [  # the first that claims a path reads it
    Layout(is_tfds, "dbt_tf.data.datasets.layouts.tfds:list_tfds"),
    Layout(Path.is_dir, "dbt_tf.data.datasets.layouts.tree:list_tree"),
    Layout(Path.exists, "dbt_tf.data.datasets.layouts.table:list_table"),
]


def find_layout(data: Path) -> Layout:
    if (layout := next((layout for layout in LAYOUTS if layout.claims(data)), None)) is None:
        hint = "" if data.suffix or len(data.parts) > 1 else f". For tensorflow-datasets, write {TFDS}{data}"
        raise InputError(f"{data}: no such folder or file{hint}")
    return layout


def list_data(data: Path, *passed_over: Path) -> Listing:
    return resolve_name(find_layout(data).reader)(data, passed_over)
