"""A run at its newest checkpoint, or at its best step. Imports no TensorFlow."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dbt_tf.data.layouts import Choices
from dbt_tf.data.names import TFDS
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.storage import read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class Snapshot:
    """Weights that a run has saved on its way, which are not yet a model with a gate."""

    path: Path
    best: bool

    @classmethod
    def of(cls, path: Path, best: bool = False) -> Snapshot | None:
        """Return the best weights, or those of an unfinished run. Return None if `Run` is to open `path`."""
        folder, snapshot = RunFolder(path), cls(path, best)
        if not best and (folder.results.exists() or not folder.origin.exists()):
            return None
        if folder.origin.exists() and any(snapshot.weights.glob("step-*")):
            return snapshot
        if best:
            raise InputError(
                f"--best: {path} has none. A run keeps them as it trains, by its validation split"
            )
        raise InputError(f"{path}: has not finished, nor saved a checkpoint yet")

    def __str__(self) -> str:
        return f"{self.path} ({'best weights' if self.best else 'unfinished'})"

    @property
    def weights(self) -> Path:
        folder = RunFolder(self.path)
        return folder.best if self.best else folder.checkpoints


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
        "choices": {
            name: x.pattern if isinstance(x, re.Pattern) else x
            for name, x in vars(choices).items()
            if name != "passed_over"
        },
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
