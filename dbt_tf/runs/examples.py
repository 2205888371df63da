"""A run's stored table of examples, by which it resumes with its own files and split, and their origin.

The table holds while the user's files stand as they stood. So a later release may read layouts otherwise, and
no run that has begun notices.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.tables import ENDINGS
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.entries import files_at
from dbt_tf.data.layouts.folder import files_in
from dbt_tf.data.names import TFDS
from dbt_tf.data.noise.sets import Noise
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs import migrate
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.files import is_hidden
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.storage import read_json, reading_arrays, write_arrays, write_json

FORMAT = 1

_COLUMNS = ("labels", "splits", "groups", "spans", "file_hashes", "decoded_hashes", "copies")
_IN_JSON = (
    *("class_names", "paths", "layout", "notes", "warnings", "background"),
    *("made_validation", "inventory", "noise_files"),
)


def write_examples(folder: RunFolder, examples: Examples) -> None:
    columns = {name: column for name in _COLUMNS if (column := getattr(examples, name)) is not None}
    about = json.dumps({name: getattr(examples, name) for name in (*_IN_JSON, "blank")})
    write_arrays(folder.examples, FORMAT, {**columns, "about": np.frombuffer(about.encode(), np.uint8)})


def stored_examples(
    folder: RunFolder,
    source: Path,
    noise: Sequence[Path],
    choices: Choices,
    list_anew: Callable[[], Examples],
) -> Examples | None:
    """Return the table that a run began with, or None if the user's files or choices have changed since.

    Args:
        list_anew: Opens the source, which is needed only if its rows are records, and so have no paths.
    """
    if not folder.examples.exists():
        earlier = folder.earlier()
        if earlier is None or earlier.reading is None:
            return None
        return migrate.examples_as_begun(earlier.recipe, earlier.reading, source, noise, choices)
    with reading_arrays(folder.examples, FORMAT, "Delete it, and run the command again") as arrays:
        stored: dict[str, Any] = {name: arrays[name] for name in _COLUMNS if name in arrays}
        about = json.loads(arrays["about"].tobytes())
        stored |= {name: about[name] for name in _IN_JSON} | {"blank": about.get("blank", {})}
    paths, (data_then, noise_then) = about["paths"], about["inventory"] or ("", "")
    if paths and data_then != _inventory([source], choices):
        return None
    inputs = files_at(source, paths, stored.get("spans")) if paths else list_anew().inputs
    if len(inputs) != len(stored["labels"]):
        return None
    examples = Examples(source, inputs, is_split=True, **stored)
    if noise_then != _inventory(noise, choices):
        return replace(examples, noise_files=None, inventory=None)
    return examples


def with_inventory(examples: Examples, noise: Sequence[Path], choices: Choices) -> Examples:
    """Return the table with a record of the files that are there now, unless it has one."""
    if examples.inventory:
        return examples
    data = _inventory([examples.source], choices) if examples.paths else ""
    return replace(examples, inventory=[data, _inventory(noise, choices)])


def check_data(
    folder: RunFolder, examples: Examples, noise: Noise | None, now: dict[str, str], counts: dict[str, int]
) -> None:
    """Refuse data that differs from that of the run in `folder`. `now` has the data's fingerprints."""
    folder.check_data(now | _fingerprints_as_begun(folder, examples, noise), counts)


def is_training_data(folder: RunFolder, examples: Examples) -> bool:
    """Whether the run in `folder` trained on this table's training split."""
    found = _fingerprints_as_begun(folder, examples, None).get("data") or examples.train.fingerprint()
    return found == folder.description().fingerprints["data"]


def _fingerprints_as_begun(folder: RunFolder, examples: Examples, noise: Noise | None) -> dict[str, str]:
    earlier = folder.earlier()
    if earlier is None or earlier.reading is None or not earlier.fingerprints:  # the toy has none
        return {}
    return migrate.fingerprints_as_begun(earlier.recipe, earlier.reading, examples, noise)


def _inventory(sources: Sequence[Path], choices: Choices) -> str:
    """Return a digest of the flags, of every file's name and size, and of the content of any table."""
    flags = replace(choices, passed_over=(), label_pattern=None)
    parts = [repr(flags), choices.label_pattern.pattern if choices.label_pattern else ""]
    for root in sources:
        if root.is_file():
            parts.append(file_digest(root))
        elif root.is_dir():
            names = (name for name in files_in(root, choices.passed_over) if not is_hidden(name))
            parts.append(digest("\0".join(f"{name} {_state_of(root / name)}" for name in names)))
    return digest("\0".join(parts))


def _state_of(file: Path) -> str:
    try:
        return file_digest(file) if file.name.lower().endswith(ENDINGS) else str(file.stat().st_size)
    except OSError:  # such as a dead link, which reading it will report
        return "unreadable"


@dataclass(frozen=True)
class Origin:
    """Where a run's data is, and how it is read. The fields are those of its `Job`."""

    data: Path
    noise: tuple[Path, ...]
    choices: Choices


def write_origin(folder: RunFolder, origin: Origin, recipe: Recipe, model: dict[str, Any]) -> None:
    """Record where the run's inputs are, and the Keras config of the `model` in its checkpoints."""
    choices = origin.choices
    content = {
        "data": _absolute(origin.data),
        "noise": list(map(_absolute, origin.noise)),
        "passed_over": list(map(_absolute, choices.passed_over)),
        "choices": {name: x.pattern if isinstance(x, re.Pattern) else x for name, x in choices.flags.items()},
        "files": {key: str(path) for key, path in recipe.files.items() if path.is_absolute()},
        "model": model,
    }
    write_json(folder.origin, FORMAT, content)


def read_origin(folder: RunFolder) -> tuple[Origin, Recipe, dict[str, Any]]:
    """Return what `write_origin` was given."""
    found = read_json(folder.origin, FORMAT, data=str, noise=list, passed_over=list, choices=dict, model=dict)
    choices = replace(Choices.of(**found["choices"]), passed_over=tuple(map(Path, found["passed_over"])))
    recipe = folder.description().recipe
    recipe = replace(recipe, **{key: x for key, x in found.get("files", {}).items() if key in recipe.files})
    return Origin(Path(found["data"]), tuple(map(Path, found["noise"])), choices), recipe, found["model"]


def _absolute(path: Path) -> str:
    return str(path if str(path).startswith(TFDS) else path.absolute())
