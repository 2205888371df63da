"""A finished run's folder, and the later scores that it keeps. Imports TensorFlow only to load a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.runs.folder import HOW_TO_RESTORE, RunFolder
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.progress import say, warn
from dbt_tf.utils.storage import read_json, reading_arrays, write_arrays, write_json
from dbt_tf.utils.text import without_absolute_paths

if TYPE_CHECKING:
    import keras
    import numpy as np

FORMAT = 1  # of evaluations and of kept features
OUTSIDE = "outside"  # the name of the gate's evaluation


@dataclass(frozen=True)
class Evaluation:
    """Scores on data that came after the run.

    Args:
        notes: Intervals and remarks, for the metrics of the same names.
        details: Lists for the report, most with an entry for each input.
        title: What was scored, where the metrics' names leave that open.
    """

    metrics: dict[str, float]
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, list[Any]] = field(default_factory=dict)
    title: str = ""


class Run:
    """A folder in which training has finished. It stays bound to that folder if the working one changes."""

    def __init__(self, path: Path) -> None:
        if not RunFolder(path).recipe.is_file():
            below = sorted([*path.glob("*/recipe.json"), *path.glob("dbt/*/recipe.json")])
            hint = f"Did you mean {below[0].parent}?" if below else "Expected the --out of a training command"
            raise InputError(f"{path}: not a run's folder. {hint}")
        self.path, self.folder = path, RunFolder(path.absolute())
        self._stamp = self._results_stamp()
        self.description = self.folder.description()
        self.recipe = self.description.recipe
        results = self.folder.finished()
        if results is None:
            raise InputError(f"{path}: has not finished. Run its command again to resume it")
        self.results = results
        # An evaluation bears the first of these. A run without a digest of its weights has only the second.
        self._marks: list[list[object]] = [[results["weights"]]] if results["weights"] else []
        self._marks.append([results["steps"], results["training_seconds"]])

    def __str__(self) -> str:
        return f"{self.path} ({self.recipe.method}, seed {self.recipe.seed})"

    def is_current(self) -> bool:
        """Whether the folder still holds the run that was opened."""
        return self._results_stamp() == self._stamp

    def load(self, path: Path | None = None) -> keras.Model:
        """Return the inference model, or another of the folder's models."""
        from dbt_tf.utils.keras_files import load_model

        path = path or self.folder.inference_model
        try:
            return load_model(path)
        except Exception as error:  # a damaged archive can raise anything
            raise InputError(f"{path}: missing or damaged ({one_line(error)}). {HOW_TO_RESTORE}") from error

    def remembered(self, name: str, fingerprint: str, evaluate: Callable[[], Evaluation]) -> Evaluation:
        """Evaluate, and keep the result; or return the one that was kept for these weights and this data."""
        if (earlier := self.stored(name, fingerprint)) is not None:
            return earlier
        say(f"{self}: scoring {name}")
        evaluation = evaluate()
        self.keep(name, fingerprint, evaluation)
        return evaluation

    def keep(self, name: str, fingerprint: str, evaluation: Evaluation) -> None:
        """Store an evaluation for the report, unless another run has taken the folder in the meantime."""
        if not self.is_current():
            return
        warnings = list(map(without_absolute_paths, evaluation.details.get("warnings", ())))
        details = evaluation.details | ({"warnings": warnings} if warnings else {})
        shared = replace(evaluation, details=details, title=without_absolute_paths(evaluation.title))
        path, content = self._evaluation_path(name, fingerprint), {"run": self._marks[0], **asdict(shared)}
        write_if_possible(path, lambda: write_json(path, FORMAT, content))

    def stored(self, name: str, fingerprint: str) -> Evaluation | None:
        path = self._evaluation_path(name, fingerprint)
        return self._read(path) if path.exists() else None

    def evaluations(self) -> dict[str, Evaluation]:
        """Return the evaluations of these weights, by name and fingerprint, with the latest last."""
        paths = sorted(
            self.folder.evaluations.glob("[!.]*.json"), key=lambda path: (path.stat().st_mtime, path)
        )
        return {path.stem: evaluation for path in paths if (evaluation := self._read(path))}

    def _results_stamp(self) -> tuple[int, int] | None:
        """Return what tells this `results.json` from any that replaces it."""
        try:
            state = self.folder.results.stat()
        except OSError:
            return None
        return state.st_ino, state.st_mtime_ns

    def _evaluation_path(self, name: str, fingerprint: str) -> Path:
        return self.folder.evaluations / f"{name}-{fingerprint}.json"

    def _read(self, path: Path) -> Evaluation | None:
        content = read_json(path, FORMAT, run=list, metrics=dict, notes=dict, details=dict)
        if content["run"] not in self._marks:
            return None
        return Evaluation(content["metrics"], content["notes"], content["details"], content.get("title", ""))


class FaceRun(Run):
    recipe: FaceRecipe

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if not isinstance(self.recipe, FaceRecipe):
            raise InputError(f"{path}: holds a classifier, but this needs the embeddings of a face run")


def kept_features(
    folder: RunFolder, fingerprint: str, compute: Callable[[], dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return a backbone's outputs for some inputs: from the folder, or else computed and kept there."""
    path = folder.features / f"{fingerprint}.npz"
    if path.exists():
        with reading_arrays(path, FORMAT, "Delete it, and run the command again") as arrays:
            return {key: arrays[key] for key in arrays if key != "format"}
    computed = compute()
    write_if_possible(path, lambda: write_arrays(path, FORMAT, computed))
    return computed


def write_if_possible(path: Path, write: Callable[[], object]) -> None:
    """Write a result that can be computed again. If the folder is read-only or full, say so and go on."""
    try:
        path.parent.mkdir(exist_ok=True)
        write()
    except OSError as error:
        warn(f"{path}: cannot be written ({error.strerror}), so this result is not kept")
