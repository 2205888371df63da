"""Checkpoints: one `.npz` of plain arrays for each saved step, so that loading one runs no code."""

from __future__ import annotations

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from dbt_tf.errors import InputError
from dbt_tf.files import replacing
from dbt_tf.model import DBTModel

FORMAT = 1
_KEPT = 2


@dataclass
class Progress:
    """How far a run is. `curves` maps a logged name to its [step, value] points."""

    step: int = 0
    seconds: float = 0.0
    curves: dict[str, list[list[float]]] = field(default_factory=dict)


def save(folder: Path, model: DBTModel, progress: Progress) -> None:
    folder.mkdir(exist_ok=True)
    arrays = {key: variable.numpy() for key, variable in _variables(model).items()}
    with replacing(folder / f"step-{progress.step:010d}.npz") as draft:
        np.savez(draft, format=FORMAT, progress=json.dumps(asdict(progress)), **arrays)
    for old in _saved(folder)[:-_KEPT]:
        old.unlink()


def restore(folder: Path, model: DBTModel) -> Progress:
    """Loads the newest checkpoint into `model`, if there is one."""
    if not (saved := _saved(folder)):
        return Progress()
    try:
        with saved[-1].open("rb") as file, np.load(file) as arrays:
            if (found := int(arrays["format"])) > FORMAT:
                raise InputError(
                    f"{saved[-1]}: written in format {found} by a newer dbt-tf. Upgrade to read it"
                )
            for key, variable in _variables(model).items():
                variable.assign(arrays[key])
            return Progress(**json.loads(str(arrays["progress"])))
    except InputError:
        raise
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{saved[-1]}: damaged ({type(error).__name__}). Delete it to go on from the checkpoint before"
        ) from error


def _saved(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.npz"))


def _variables(model: DBTModel) -> dict[str, keras.Variable]:
    """Weights, batch statistics, dropout's random state, the step count, and the optimiser's state."""
    parts = {"backbone": model.backbone, "classifier": model.classifier, "detector": model.detector}
    variables = {
        f"{name}/{position}": variable
        for name, part in parts.items()
        if part is not None
        for position, variable in enumerate(part.variables)
    }
    keys = {id(variable): key for key, variable in variables.items()}
    for name, slots in model.optimizer.slots().items():
        for weight, slot in zip(model.trainable_weights, slots, strict=True):
            variables[f"{keys[id(weight)]}/{name}"] = slot
    return {**variables, "iterations": model.optimizer.iterations}
