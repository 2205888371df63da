"""The one way from a source to a run's table of examples: list it, check its files, and split it."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from dbt_tf.data.examples import UNUSED, VALIDATION, Examples
from dbt_tf.data.folders import check_headers
from dbt_tf.data.formats.images import Images
from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.names import is_tfds
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, warn


class Reader:
    """How a kind of run reads its data. The defaults suit a set of images too large to decode in advance."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @staticmethod
    def listed(source: Path, choices: Choices) -> Examples:
        """Return a row for each labelled file or record, with the splits that the source gives."""
        examples = list_data(source, replace(choices, ignore_tables=source.is_dir() and not is_tfds(source)))
        if not isinstance(examples.inputs, Images):
            raise InputError(f"{source}: holds {len(examples):,} audio file(s), but this model takes images")
        for note in examples.notes:
            say(f"{source}: {note}")
        for warning in examples.warnings:
            warn(warning)
        return examples

    def checked(self, examples: Examples) -> Examples:
        """Return the table with its inputs ready to read, and its unreadable rows unused."""
        if examples.paths is None:  # a pack's records were checked as it was listed
            return examples
        unreadable = check_headers(examples.root, examples.paths)
        return examples.moved(np.array([path in unreadable for path in examples.paths]), UNUSED)

    def split(self, examples: Examples) -> Examples:
        """Return a checked table with its final splits."""
        return examples


def reader_of(kind: str) -> type[Reader]:
    return resolve_name(KINDS[kind].reader)


def read_examples(source: Path, recipe: Recipe, choices: Choices | None = None) -> Examples:
    """Return a source's finished table: listed, checked and split."""
    return checked_and_split(reader_of(recipe.kind).listed(source, choices or Choices()), recipe)


def checked_and_split(listed: Examples, recipe: Recipe) -> Examples:
    """Check the files of a listed table, and make its splits final. A run's stored table keeps its own."""
    reader = reader_of(recipe.kind)(recipe)
    if listed.is_split:
        return replace(reader.checked(listed), notes=listed.notes, warnings=listed.warnings)
    examples = reader.split(reader.checked(listed))
    made_validation = examples.count(VALIDATION) > listed.count(VALIDATION)
    return replace(examples, is_split=True, made_validation=made_validation)


def class_without(examples: Examples, split: int) -> str | None:
    """Return the name of the first class that has no row in a split, if there is one."""
    sizes = np.bincount(examples.labels[examples.splits == split], minlength=len(examples.class_names))
    return None if sizes.all() else examples.class_names[sizes.argmin()]
