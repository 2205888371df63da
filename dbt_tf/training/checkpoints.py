"""Checkpoints: one `.npz` of plain arrays for each saved step, so that loading one runs no code."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from dbt_tf.files import reading_arrays, replacing
from dbt_tf.model import DBTModel

FORMAT = 1
_KEPT = 2
_REMEDY = "Delete it to go on from the checkpoint before"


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
    with reading_arrays(saved[-1], FORMAT, _REMEDY) as arrays:
        for key, variable in _variables(model).items():
            variable.assign(arrays[key])
        return Progress(**json.loads(str(arrays["progress"])))


def class_weights(folder: Path) -> list[np.ndarray]:
    """The newest weights of a face run's classifier, which `inference.keras` leaves out. Empty if deleted."""
    if not (saved := _saved(folder)):
        return []
    with reading_arrays(saved[-1], FORMAT, _REMEDY) as arrays:
        return [arrays[key] for key in ("classifier/0", "classifier/1") if key in arrays]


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
