"""A run's folder: what it holds, and whether a command may go on with it. Imports no TensorFlow."""

from __future__ import annotations

import platform
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

import dbt_tf
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.recipe import SCHEDULE, Recipe
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import DRAFT
from dbt_tf.utils.interruption import uninterrupted
from dbt_tf.utils.storage import claim_folder, read_json, write_json
from dbt_tf.utils.text import without_absolute_paths

if TYPE_CHECKING:
    import keras

    from dbt_tf.evaluation.statistics import Score

FORMAT = 2  # of recipe.json, and so of the folder as a whole
RESULTS_FORMAT = 1
HOW_TO_RESTORE = "The command that made the run writes it again, without training"

# These may change when a run resumes: they do not alter the weights at any step.
_FREE = ("steps", "epochs", "log_every", "evaluate_every", "checkpoint_every", "gate_score")
_PACKAGES = ("tensorflow", "keras", "numpy", "cv2")


@dataclass(frozen=True)
class Description:
    """What a run is made from, as `recipe.json` holds it.

    Args:
        counts: Of the `examples` that it trains on, its `classes`, and others by their names.
        class_names: Empty for a run that gives embeddings.
        fingerprints: Of the training `data`, and of the `noise` and the `backbone` file if there are any.
        reading: For a folder in an older format, the rules by which `migrate` must read its data.
    """

    title: str
    recipe: Recipe
    counts: dict[str, int]
    class_names: list[str]
    layout: str = ""
    fingerprints: dict[str, str] = field(default_factory=dict)
    reading: int | None = None


class Results(TypedDict):
    """A finished run's scores, as `results.json` holds them.

    `scored_on` is the fingerprint of the test data, and `weights` that of the backbone once it is stored.
    """

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    warnings: list[str]
    steps: int
    training_seconds: float
    scored_on: str
    weights: str


def results_of(
    scores: Mapping[str, Score], warnings: list[str], steps: int, seconds: float, scored_on: str
) -> Results:
    return {
        "metrics": {name: score.value for name, score in scores.items()},
        "intervals": {name: score.interval for name, score in scores.items() if score.interval},
        "warnings": warnings,
        "steps": steps,
        "training_seconds": round(seconds, 1),
        "scored_on": scored_on,
        "weights": "",
    }


class RunFolder:
    """A run on disk, finished or not. `Trained` is a finished one in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe = path / "recipe.json"
        self.examples = path / "examples.npz"
        self.results = path / "results.json"
        self.checkpoints = path / "checkpoints"
        self.best = path / "best"
        self.origin = path / "origin.json"
        self.tensorboard = path / "tensorboard"
        self.inference_model = path / "inference.keras"
        self.detector_model = path / "detector.keras"
        self.gate = path / "gate.json"
        self.gate_data = path / "gate_data.npz"
        self.head = path / "head.json"
        self.validation_sample = path / "validation.npz"
        self.trained_on = path / "trained_on.npz"
        self.features = path / "features"
        self.gallery = path / "gallery.npz"
        self.face_finder = path / "face_finder.onnx"
        self.last_gallery = self.features / "gallery.npz"  # of the last `--gallery`
        self.report_data = path / "report_data.npz"
        self.report = path / "report.html"
        self.curves = path / "curves.csv"
        self.evaluations = path / "evaluations"
        self.exported = path / "exported"

    def earlier(self) -> Description | None:
        """Return the run that is here to go on with, if any. A folder of other files is refused.

        A run that never saved a checkpoint starts afresh, and so does not count.
        """
        claim_folder(self.path, self.recipe.name, "recipe", "fingerprints")
        if not (self.results.exists() or any(self.checkpoints.glob("step-*"))):
            return None
        return self.description()

    def description(self) -> Description:
        found = read_json(self.recipe, FORMAT, recipe=dict, examples=int, fingerprints=dict)
        reading = None
        if found["format"] < FORMAT:
            from dbt_tf.runs import migrate  # which imports every decoder

            found, reading = migrate.upgraded_description(found)
        try:
            recipe = _stored_recipe(found.get("kind"), found["recipe"])
        except InputError as error:
            raise InputError(f"{self.recipe}: {error}") from error
        return Description(
            found.get("experiment", ""),
            recipe,
            {name: x for name, x in found.items() if isinstance(x, int) and name != "format"},
            found.get("class_names", []),
            found.get("layout", ""),
            found["fingerprints"],
            reading,
        )

    def write_description(self, description: Description) -> None:
        versions = {"python": platform.python_version(), "dbt-tf": dbt_tf.__version__}
        versions |= {package: import_module(package).__version__ for package in _PACKAGES}
        content = {
            "experiment": description.title,
            **description.counts,
            "layout": description.layout,
            "fingerprints": description.fingerprints,
            "class_names": description.class_names,
            "kind": description.recipe.kind,
            "recipe": _shareable(description.recipe),
            "versions": versions,
        }
        write_json(self.recipe, FORMAT, content)

    def finished(self) -> Results | None:
        """Return the results, if the run has finished."""
        if not self.results.exists():
            return None
        found = read_json(
            self.results, RESULTS_FORMAT, metrics=dict, warnings=list, steps=int, training_seconds=int | float
        )
        del found["format"]
        return cast(Results, {"intervals": {}, "scored_on": "", "weights": ""} | found)

    def require_finished(self) -> Results:
        if not self.recipe.is_file():
            below = sorted([*self.path.glob("*/recipe.json"), *self.path.glob("dbt/*/recipe.json")])
            hint = f"Did you mean {below[0].parent}?" if below else "Expected the --out of a training command"
            raise InputError(f"{self.path}: not a run's folder. {hint}")
        self.description()
        if (results := self.finished()) is None:
            raise InputError(f"{self.path}: has not finished. Run its command again to resume it")
        return results

    def snapshot(self, best: bool = False) -> Path | None:
        """Return the folder of the `best` weights, or of an unfinished run's. None stands for a finished run.

        Raises:
            InputError: If there is no such model.
        """
        if not best and (self.results.exists() or not self.origin.exists()):
            self.require_finished()
            return None
        weights = self.best if best else self.checkpoints
        if self.origin.exists() and any(weights.glob("step-*")):
            return weights
        if best:
            raise InputError(
                f"--best: {self.path} has none. A run keeps them as it trains, by its validation split"
            )
        raise InputError(f"{self.path}: has not finished, nor saved a checkpoint yet")

    def stamp(self) -> tuple[int, int] | None:
        """Return what tells this `results.json` from any that replaces it."""
        try:
            state = self.results.stat()
        except OSError:
            return None
        return state.st_ino, state.st_mtime_ns

    def load(self, file: Path | None = None) -> keras.Model:
        """Return the inference model, or another of the folder's models."""
        from dbt_tf.utils.keras_files import load_model

        file = file or self.inference_model
        try:
            return load_model(file)
        except Exception as error:  # a damaged archive can raise anything
            raise InputError(f"{file}: missing or damaged ({one_line(error)}). {HOW_TO_RESTORE}") from error

    def metrics(self) -> dict[str, float]:
        results = self.finished()
        return results["metrics"] if results else {}

    @contextmanager
    def finishing(self, results: Results) -> Iterator[RunFolder]:
        """Yield a draft folder, whose files then replace this one's, all at once and with the results last.

        So a run that had finished before stays whole until its successor is.
        """
        draft = RunFolder(self.path / f"{DRAFT}finished")
        shutil.rmtree(draft.path, ignore_errors=True)  # what a kill may have left
        draft.path.mkdir()
        try:
            yield draft
            warnings = list(map(without_absolute_paths, results["warnings"]))
            write_json(draft.results, RESULTS_FORMAT, {**results, "warnings": warnings})
            with uninterrupted():
                self.results.unlink(missing_ok=True)
                for stale in (self.report, self.detector_model, self.head, self.examples, self.gallery):
                    stale.unlink(missing_ok=True)
                self.face_finder.unlink(missing_ok=True)
                self.last_gallery.unlink(missing_ok=True)
                for file in sorted(draft.path.iterdir(), key=lambda file: file == draft.results):
                    file.replace(self.path / file.name)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    def forget_later_work(self) -> None:
        """Delete what was computed with a model that is being replaced. It may name or show people."""
        for folder in (self.evaluations, self.features):
            if folder.exists():
                shutil.rmtree(folder)

    def check_recipe(self, recipe: Recipe, same_length: bool = False, ignoring: Collection[str] = ()) -> None:
        """Refuse a recipe that differs from that of the run that is here."""
        if (earlier := self.earlier()) is None:
            return
        if earlier.recipe.kind != recipe.kind:
            raise InputError(f"--out {self.path}: holds a run of another command. Choose a new folder")
        before, now = _shareable(earlier.recipe), _shareable(recipe)
        free = {*_FREE, *ignoring} - ({"steps"} if same_length else set())
        if changed := [key for key in now if key not in free and before[key] != now[key]]:
            differences = "; ".join(f"{key} was {before[key]}, now {now[key]}" for key in changed)
            raise InputError(
                f"--out {self.path}: holds a run with other settings ({differences}). "
                "Give the flags that made it, or choose a new folder"
            )

    def check_data(self, fingerprints: dict[str, str], counts: dict[str, int]) -> None:
        """Refuse data that differs from that of the run that is here."""
        if (earlier := self.earlier()) is None:
            return
        changed = [name for name in fingerprints if earlier.fingerprints.get(name) != fingerprints[name]]
        if "backbone" in changed and "backbone" in earlier.fingerprints:
            raise InputError(
                f"--out {self.path}: holds a run that was trained on other --backbone weights (their file "
                "has changed). Choose a new folder"
            )
        if not changed or changed == ["backbone"]:  # a stored run may have no fingerprint of `weights=FILE`
            return
        source = "data" if changed[0] == "data" else f"--{changed[0]}"  # `train` has no flag for it
        differences = [
            f"{name.replace('_', ' ')} was {earlier.counts[name]}, now {count}"
            for name, count in counts.items()
            if earlier.counts.get(name, count) != count
        ]
        how = "; ".join(differences) or "as many examples, but their content, names, labels or split differ"
        raise InputError(
            f"--out {self.path}: holds a run that was trained on other {source} ({how}). Choose a new folder"
        )


def _shareable(recipe: Recipe) -> dict[str, Any]:
    """Return the settings without absolute paths. A file is known by its name and its fingerprint."""
    names = {key: path.name for key, path in recipe.files.items() if path.is_absolute()}
    return recipe.as_json() | names


def _stored_recipe(kind: object, settings: dict[str, Any]) -> Recipe:
    if not kind:
        raise InputError("damaged (its recipe lacks kind)")
    recipe = KINDS[kind].recipe if isinstance(kind, str) and kind in KINDS else None
    known = recipe().as_json().keys() if recipe else set()
    if recipe is None or settings.keys() - known:
        raise InputError("its recipe has settings that this version lacks. Upgrade dbt-tf to read it")
    if missing := sorted(({"steps", *SCHEDULE} & known) - settings.keys()):
        raise InputError(f"damaged (its recipe lacks {missing[0]})")
    return recipe.from_json(settings)
