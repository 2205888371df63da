"""A finished run, and the scores that are kept in its folder. Imports TensorFlow only to load a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.errors import InputError
from dbt_tf.files import read_json, write_json
from dbt_tf.progress import say
from dbt_tf.training.recipe import FaceRecipe, stored_recipe
from dbt_tf.training.run_folder import RunFolder

if TYPE_CHECKING:
    from dbt_tf.inference import Inference
    from dbt_tf.predictor import Predictor

FORMAT = 1
AGAIN = "The command that made the run writes it, without training anew"


@dataclass(frozen=True)
class Evaluation:
    """`notes` qualify metrics of the same names. `details` are lists with an entry for each probe.

    `title` says what was scored, where the metrics' names leave that open.
    """

    metrics: dict[str, float]
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, list[Any]] = field(default_factory=dict)
    title: str = ""


class Protocol(ABC):
    """Making one opens and checks all its data. `name` and `fingerprint` name its file in a run's folder."""

    name: str
    fingerprint: str

    @abstractmethod
    def evaluate(self, embed: Inference) -> Evaluation: ...


class Run:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, RunFolder(path)
        if not (path / "recipe.json").is_file():
            below = next(iter(sorted([*path.glob("*/recipe.json"), *path.glob("dbt/*/recipe.json")])), None)
            hint = f"Did you mean {below.parent}?" if below else "Expected the --out of a training command"
            raise InputError(f"{path}: not a run's folder. {hint}")
        if (results := self.folder.finished()) is None:
            raise InputError(f"{path}: has not finished. Run its command again to resume it")
        self.results, self.description = results, self.folder.description()
        self.recipe = stored_recipe(self.description["recipe"])
        self._weights = [results["steps"], results["training_seconds"]]  # these change whenever weights do

    def __str__(self) -> str:
        return f"{self.path} ({self.recipe.method}, seed {self.recipe.seed})"

    @property
    def embeds(self) -> bool:
        return isinstance(self.recipe, FaceRecipe)

    @property
    def class_names(self) -> list[str]:
        if not (names := self.description.get("class_names")):
            raise InputError(f"{self.path / 'recipe.json'}: has no class names. {AGAIN}")
        return names

    def load(self, path: Path | None = None) -> Any:
        """The shipped model, or another of the folder's."""
        import keras

        path = path or self.folder.inference_model
        try:
            return keras.saving.load_model(path, compile=False)
        except Exception as error:  # a damaged archive can raise anything
            raise InputError(f"{path}: missing or damaged. {AGAIN}") from error

    def predictor(self, softmax: bool = False) -> Predictor:
        """With `softmax`, a face run's also gets the class weights that its maximum softmax needs."""
        from dbt_tf.inference import runner
        from dbt_tf.predictor import Predictor
        from dbt_tf.training.checkpoints import class_weights

        detector, weights = None, []
        if self.folder.detector_model.exists():
            detector = runner(self.recipe, self.load(self.folder.detector_model))
        elif self.recipe.detects:
            say(f"{self.folder.detector_model}: missing, so there is no in-domain score. {AGAIN}")
        if softmax and self.embeds and not (weights := class_weights(self.folder.checkpoints)):
            raise InputError(f"{self.folder.checkpoints}: is empty, but the softmax needs its class weights")
        backbone = runner(self.recipe, self.load())
        return Predictor(self.recipe, self.description["classes"], backbone, detector, weights)

    def remembered(self, name: str, fingerprint: str, evaluate: Callable[[], Evaluation]) -> Evaluation:
        """Evaluates, unless the folder holds the result for these weights and this data."""
        if (earlier := self.stored(name, fingerprint)) is not None:
            return earlier
        say(f"{self}: scoring {name}")
        (path := self.folder.evaluation(name, fingerprint)).parent.mkdir(exist_ok=True)
        evaluation = evaluate()
        write_json(path, FORMAT, {"run": self._weights, **asdict(evaluation)})
        return evaluation

    def stored(self, name: str, fingerprint: str) -> Evaluation | None:
        path = self.folder.evaluation(name, fingerprint)
        return self._read(path) if path.exists() else None

    def evaluations(self) -> dict[str, Evaluation]:
        """All that hold for these weights, by name and fingerprint."""
        paths = sorted(self.folder.evaluation("", "").parent.glob("[!.]*.json"))
        return {path.stem: evaluation for path in paths if (evaluation := self._read(path))}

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

    def embedder(self) -> Inference:
        from dbt_tf.inference import Inference

        return Inference(self.load(), self.recipe.image_size)

    def score(self, protocol: Protocol) -> Evaluation:
        return self.remembered(
            protocol.name, protocol.fingerprint, lambda: protocol.evaluate(self.embedder())
        )
