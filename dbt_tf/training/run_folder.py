"""A run's folder: what it holds, and whether a command may go on with it. Imports no TensorFlow."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import dbt_tf
from dbt_tf.errors import InputError
from dbt_tf.files import claim_folder, read_json, write_json
from dbt_tf.training.recipe import Recipe, stored_recipe

FORMAT = 1
# These may change when a run resumes: they do not alter the weights at any step.
_FREE = ("steps", "epochs", "log_every", "evaluate_every", "checkpoint_every")
_PACKAGES = ("tensorflow", "keras", "numpy", "cv2")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def inference_model(self) -> Path:
        return self.path / "inference.keras"

    @property
    def detector_model(self) -> Path:
        return self.path / "detector.keras"

    @property
    def gate(self) -> Path:
        return self.path / "gate.json"

    @property
    def report_data(self) -> Path:
        return self.path / "report_data.npz"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    def evaluation(self, name: str, fingerprint: str) -> Path:
        return self.path / "evaluations" / f"{name}-{fingerprint}.json"

    def earlier(self) -> dict[str, Any] | None:
        """`recipe.json`, if there is a run to go on with. One that never saved a checkpoint starts afresh."""
        claim_folder(self.path, "recipe.json")
        if not (self.results.exists() or any(self.checkpoints.glob("step-*"))):
            return None
        return self.description()

    def description(self) -> dict[str, Any]:
        found = read_json(
            path := self.path / "recipe.json", FORMAT, recipe=dict, examples=int, fingerprints=dict
        )
        try:
            stored_recipe(found["recipe"])
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return found

    def finished(self) -> dict[str, Any] | None:
        """`results.json`, if the run has finished."""
        if not self.results.exists():
            return None
        return read_json(
            self.results, FORMAT, metrics=dict, warnings=list, steps=int, training_seconds=int | float
        )

    def metrics(self) -> dict[str, float]:
        return results["metrics"] if (results := self.finished()) else {}

    def check_recipe(self, recipe: Recipe, same_length: bool = False) -> None:
        if (earlier := self.earlier()) is None:
            return
        before, now = type(recipe)().as_json() | earlier["recipe"], recipe.as_json()
        free = set(_FREE) - ({"steps"} if same_length else set())
        if changed := [key for key in now if key not in free and before[key] != now[key]]:
            differences = "; ".join(f"{key} was {before[key]}, now {now[key]}" for key in changed)
            raise InputError(
                f"--out {self.path}: holds a run with other settings ({differences}). "
                "Give the flags that made it, or choose a new folder"
            )

    def check_data(self, fingerprints: dict[str, str], counts: dict[str, int]) -> None:
        if (earlier := self.earlier()) is None:
            return
        for name, fingerprint in fingerprints.items():
            if earlier["fingerprints"].get(name) != fingerprint:
                changes = [
                    f"{key.replace('_', ' ')} was {earlier[key]}, now {count}"
                    for key, count in counts.items()
                    if earlier.get(key, count) != count
                ]
                how = "; ".join(changes) or "as many examples, but their names, labels, order or sizes differ"
                raise InputError(
                    f"--out {self.path}: holds a run that was trained on other --{name} ({how}). "
                    "Choose a new folder"
                )

    def start(self, description: dict[str, Any]) -> None:
        """Writes `recipe.json`. Any results are those of fewer steps, and no longer hold."""
        self.path.mkdir(parents=True, exist_ok=True)
        versions = {"python": platform.python_version(), "dbt-tf": dbt_tf.__version__}
        versions |= {package: import_module(package).__version__ for package in _PACKAGES}
        write_json(self.path / "recipe.json", FORMAT, {**description, "versions": versions})
        self.results.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> None:
        write_json(self.results, FORMAT, results)
