"""The table of the layouts of labelled data. A layout's reader is imported only when it is used."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from dbt_tf.data.names import TFDS, is_tfds
from dbt_tf.utils.errors import InputError

if TYPE_CHECKING:
    from dbt_tf.data.examples import Examples


@dataclass(frozen=True)
class Choices:
    """What the user has said about the layout. The other fields are the flags of the same names.

    Args:
        passed_over: Files and folders that hold no classes, such as the noise and the run's own folder.
        may_be_one_class: Whether there is background to tell a single class from, so that one folder will do.
    """

    label_column: str | None = None
    path_column: str | None = None
    label_pattern: re.Pattern[str] | None = None
    ignore_tables: bool = False
    group: str | None = None
    passed_over: tuple[Path, ...] = ()
    may_be_one_class: bool = field(default=False, repr=False)

    @property
    def flags(self) -> dict[str, object]:
        return {name: x for name, x in vars(self).items() if name not in ("passed_over", "may_be_one_class")}

    @classmethod
    def of(
        cls,
        label_column: str | int | None = None,
        path_column: str | int | None = None,
        label_pattern: str | re.Pattern[str] | None = None,
        ignore_tables: bool = False,
        group: str | None = None,
    ) -> Choices:
        """Return the choices from a user's flags or keywords."""
        try:
            pattern = re.compile(label_pattern) if label_pattern else None
        except re.error as error:
            raise InputError(
                f"--label-pattern {label_pattern}: not a regular expression ({error})"
            ) from error
        labels, paths = (None if column is None else str(column) for column in (label_column, path_column))
        return cls(labels, paths, pattern, ignore_tables, group)

    def refuse(self, why: str, *names: str) -> None:
        """Raise an error if one of the named flags was given. Without names, any flag counts."""
        for name in names or self.flags:
            if getattr(self, name):
                raise InputError(f"--{name.replace('_', '-')}: would have no effect, as {why}")


class Layout(NamedTuple):
    """A form of data. `reader` names a function from a path and the `Choices` to `Examples`."""

    claims: Callable[[Path], bool]
    reader: str


LAYOUTS = [  # the first that claims a path reads it
    Layout(is_tfds, "dbt_tf.data.layouts.records:list_tfds"),
    Layout(Path.is_dir, "dbt_tf.data.layouts.folder:list_folder"),
    Layout(Path.exists, "dbt_tf.data.layouts.table:list_table"),
]


def find_layout(data: Path) -> Layout:
    if (layout := next((layout for layout in LAYOUTS if layout.claims(data)), None)) is None:
        hint = "" if data.suffix or len(data.parts) > 1 else f". For tensorflow-datasets, write {TFDS}{data}"
        raise InputError(f"{data}: no such folder or file{hint}")
    return layout


def list_data(data: Path, choices: Choices | None = None) -> Examples:
    """Return a row for each labelled file, record or stretch at `data`, without decoding any."""
    return resolve_name(find_layout(data).reader)(data, choices or Choices())
