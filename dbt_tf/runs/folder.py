"""A run's folder: what it holds, and whether a command may go on with it. Imports no TensorFlow."""

import platform
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import dbt_tf
from dbt_tf.recipes.own import OwnImageRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import SCHEDULE, ClassificationRecipe, FaceRecipe, Recipe, SpeakerRecipe, ToyRecipe
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import claim_folder
from dbt_tf.utils.storage import read_json, write_json

FORMAT = 1
HOW_TO_RESTORE = "The command that made the run writes it, without training anew"

# These may change when a run resumes: they do not alter the weights at any step.
_FREE = ("steps", "epochs", "log_every", "evaluate_every", "checkpoint_every", "gate_score")
KINDS: dict[str, type[Recipe]] = {
    recipe.kind: recipe
    for recipe in (ClassificationRecipe, FaceRecipe, SpeakerRecipe, ToyRecipe, OwnImageRecipe, OwnSoundRecipe)
}
# Folders of the first release name no kind of recipe. Each kind had one setting that no other had.
_KIND_BY_SETTING = {
    "fraction": "classification",
    "embedding_size": "face",
    "frames": "speaker",
    "hidden_size": "toy",
    "derived_noise": "own_image",
}
_PACKAGES = ("tensorflow", "keras", "numpy", "cv2")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe = path / "recipe.json"
        self.results = path / "results.json"
        self.checkpoints = path / "checkpoints"
        self.tensorboard = path / "tensorboard"
        self.inference_model = path / "inference.keras"
        self.detector_model = path / "detector.keras"
        self.gate = path / "gate.json"
        self.gate_data = path / "gate_data.npz"
        self.head = path / "head.json"
        self.validation_sample = path / "validation.npz"
        self.trained_on = path / "trained_on.npz"
        self.features = path / "features"
        self.report_data = path / "report_data.npz"
        self.report = path / "report.html"
        self.evaluations = path / "evaluations"
        self.exported = path / "exported"

    def earlier(self) -> dict[str, Any] | None:
        """`recipe.json`, if there is a run to go on with. One that never saved a checkpoint starts afresh."""
        claim_folder(self.path, self.recipe.name)
        if not (self.results.exists() or any(self.checkpoints.glob("step-*"))):
            return None
        return self.description()

    def description(self) -> dict[str, Any]:
        """`recipe.json`, with its `recipe` as a `Recipe`."""
        found = read_json(self.recipe, FORMAT, recipe=dict, examples=int, fingerprints=dict)
        try:
            return found | {"recipe": _stored_recipe(found.get("kind"), found["recipe"])}
        except InputError as error:
            raise InputError(f"{self.recipe}: {error}") from error

    def finished(self) -> dict[str, Any] | None:
        """`results.json`, if the run has finished."""
        if not self.results.exists():
            return None
        return read_json(
            self.results, FORMAT, metrics=dict, warnings=list, steps=int, training_seconds=int | float
        )

    def metrics(self) -> dict[str, float]:
        return results["metrics"] if (results := self.finished()) else {}

    def check_recipe(self, recipe: Recipe, same_length: bool = False, ignoring: Sequence[str] = ()) -> None:
        if (earlier := self.earlier()) is None:
            return
        before, now = type(recipe)().as_json() | earlier["recipe"].as_json(), recipe.as_json()
        free = {*_FREE, *ignoring} - ({"steps"} if same_length else set())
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
            source = "data" if name == "data" else f"--{name}"  # `train` has no flag for it
            if earlier["fingerprints"].get(name) != fingerprint:
                changes = [
                    f"{key.replace('_', ' ')} was {earlier[key]}, now {count}"
                    for key, count in counts.items()
                    if earlier.get(key, count) != count
                ]
                how = (
                    "; ".join(changes) or "as many examples, but their content, names, labels or split differ"
                )
                raise InputError(
                    f"--out {self.path}: holds a run that was trained on other {source} ({how}). "
                    "Choose a new folder"
                )

    def start(self, recipe: Recipe, description: dict[str, Any]) -> None:
        """Writes `recipe.json`. Any results are those of fewer steps, and no longer hold."""
        self.path.mkdir(parents=True, exist_ok=True)
        versions = {"python": platform.python_version(), "dbt-tf": dbt_tf.__version__}
        versions |= {package: import_module(package).__version__ for package in _PACKAGES}
        write_json(
            self.recipe,
            FORMAT,
            {**description, "kind": recipe.kind, "recipe": recipe.as_json(), "versions": versions}
            | editions.stamp(),
        )
        self.results.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> None:
        write_json(self.results, FORMAT, results)


def _stored_recipe(kind: object, settings: dict[str, Any]) -> Recipe:
    kind = kind or next((kind for key, kind in _KIND_BY_SETTING.items() if key in settings), None)
    if missing := sorted({"steps", *SCHEDULE} - settings.keys()) or ([] if kind else ["kind"]):
        raise InputError(f"damaged (its recipe lacks {missing[0]})")
    recipe = KINDS.get(str(kind))
    if recipe is None or settings.keys() - recipe().as_json().keys():
        raise InputError("its recipe has settings that this version lacks. Upgrade dbt-tf to read it")
    return recipe.from_json(settings)
