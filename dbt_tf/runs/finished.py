"""A finished run, and the scores that are kept in its folder. Imports TensorFlow only to load a model."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.recipes.recipe import FaceRecipe, Recipe
from dbt_tf.runs.folder import HOW_TO_RESTORE, RunFolder
from dbt_tf.runs.measurements import read_gate_data, read_head
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import read_json, write_json

if TYPE_CHECKING:
    from dbt_tf.deploy.network import Predictor

FORMAT = 1
OUTSIDE = "outside"  # the name of the gate's evaluation


@dataclass(frozen=True)
class Evaluation:
    """`notes` qualify metrics of the same names. `details` are lists, most with an entry for each probe.

    `title` says what was scored, where the metrics' names leave that open.
    """

    metrics: dict[str, float]
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, list[Any]] = field(default_factory=dict)
    title: str = ""


class Run:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, RunFolder(path)
        if not self.folder.recipe.is_file():
            below = next(iter(sorted([*path.glob("*/recipe.json"), *path.glob("dbt/*/recipe.json")])), None)
            hint = f"Did you mean {below.parent}?" if below else "Expected the --out of a training command"
            raise InputError(f"{path}: not a run's folder. {hint}")
        if (results := self.folder.finished()) is None:
            raise InputError(f"{path}: has not finished. Run its command again to resume it")
        self.results, self.description = results, self.folder.description()
        self.recipe: Recipe = self.description["recipe"]
        self._weights = [results["steps"], results["training_seconds"]]  # these change whenever weights do

    def __str__(self) -> str:
        return f"{self.path} ({self.recipe.method}, seed {self.recipe.seed})"

    @property
    def embeds(self) -> bool:
        return isinstance(self.recipe, FaceRecipe)

    @property
    def class_names(self) -> list[str]:
        if not (names := self.description.get("class_names")):
            raise InputError(f"{self.folder.recipe}: has no class names. {HOW_TO_RESTORE}")
        return names

    @property
    def split(self) -> int | str:
        """Where its detector leaves the backbone."""
        if head := read_head(self.folder):
            return head.split
        if self.recipe.fits_probe:
            raise InputError(f"{self.folder.head}: missing. {HOW_TO_RESTORE}")
        return self.recipe.split

    @property
    def weights_mark(self) -> str:
        return str(self._weights)

    def load(self, path: Path | None = None) -> Any:
        """The shipped model, or another of the folder's."""
        from dbt_tf.utils.keras_files import load_model

        path = path or self.folder.inference_model
        try:
            return load_model(path)
        except Exception as error:  # a damaged archive can raise anything
            raise InputError(f"{path}: missing or damaged. {HOW_TO_RESTORE}") from error

    def gate_scores(self) -> list[str]:
        """Those that the folder has the files for."""
        stored = {DETECTOR: self.folder.detector_model}
        stored |= {name: self.folder.gate_data for name, score in GATE_SCORES.items() if score.fitted}
        return [name for name in GATE_SCORES if name not in stored or stored[name].exists()]

    def gate(self, chosen: str | None = None) -> str:
        """The name of the `chosen` score, or of the run's own. One that it cannot give is refused."""
        if (name := chosen or self.recipe.gate) == DETECTOR and not self.recipe.detects:
            raise InputError(
                f"--gate-score {name}: {self.path} has none, as its method is {self.recipe.method}"
            )
        if name not in self.gate_scores():
            missing = self.folder.detector_model if name == DETECTOR else self.folder.gate_data
            raise InputError(f"{missing}: missing. {HOW_TO_RESTORE}")
        return name

    def predictor(self, scores: Collection[str] = ()) -> Predictor:
        """Loads only what these gate scores need."""
        from dbt_tf.deploy.network import Predictor
        from dbt_tf.runs.checkpoints import class_weights

        detector = self.load(self.folder.detector_model) if DETECTOR in scores else None
        fitted = {name: read_gate_data(self.folder, name) for name in scores if GATE_SCORES[name].fitted}
        weights = []
        on_logits = set(scores) - {DETECTOR, *fitted}
        if self.embeds and on_logits and not (weights := class_weights(self.folder.checkpoints)):
            raise InputError(f"{self.folder.checkpoints}: is empty, but the softmax needs its class weights")
        classes, split = self.description["classes"], detector and self.split
        return Predictor(self.recipe, classes, self.load(), detector, weights, fitted, split)

    def remembered(self, name: str, fingerprint: str, evaluate: Callable[[], Evaluation]) -> Evaluation:
        """Evaluates, unless the folder holds the result for these weights and this data."""
        if (earlier := self.stored(name, fingerprint)) is not None:
            return earlier
        say(f"{self}: scoring {name}")
        self.folder.evaluations.mkdir(exist_ok=True)
        evaluation = evaluate()
        write_json(self._evaluation(name, fingerprint), FORMAT, {"run": self._weights, **asdict(evaluation)})
        return evaluation

    def stored(self, name: str, fingerprint: str) -> Evaluation | None:
        path = self._evaluation(name, fingerprint)
        return self._read(path) if path.exists() else None

    def evaluations(self) -> dict[str, Evaluation]:
        """All that hold for these weights, by name and fingerprint, with the latest last."""
        paths = sorted(
            self.folder.evaluations.glob("[!.]*.json"), key=lambda path: (path.stat().st_mtime, path)
        )
        return {path.stem: evaluation for path in paths if (evaluation := self._read(path))}

    def _evaluation(self, name: str, fingerprint: str) -> Path:
        return self.folder.evaluations / f"{name}-{fingerprint}.json"

    def _read(self, path: Path) -> Evaluation | None:
        content = read_json(path, FORMAT, run=list, metrics=dict, notes=dict, details=dict)
        if content["run"] != self._weights:
            return None
        return Evaluation(content["metrics"], content["notes"], content["details"], content.get("title", ""))


class FaceRun(Run):
    recipe: FaceRecipe

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if not self.embeds:
            raise InputError(f"{path}: holds a classifier, but this needs the embeddings of a face run")
