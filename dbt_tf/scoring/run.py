"""A finished face run, and the scores that are kept in its folder. Imports TensorFlow only to embed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.errors import InputError
from dbt_tf.files import read_json, write_json
from dbt_tf.progress import say
from dbt_tf.training.run_folder import RunFolder

if TYPE_CHECKING:
    from dbt_tf.inference import Inference

FORMAT = 1


@dataclass(frozen=True)
class Evaluation:
    """`notes` qualify metrics of the same names. `details` are lists with an entry for each probe."""

    metrics: dict[str, float]
    notes: dict[str, str] = field(default_factory=dict)
    details: dict[str, list[Any]] = field(default_factory=dict)


class Protocol(ABC):
    """Making one opens and checks all its data. `name` and `fingerprint` name its file in a run's folder."""

    name: str
    fingerprint: str

    @abstractmethod
    def evaluate(self, embed: Inference) -> Evaluation: ...


class FaceRun:
    def __init__(self, path: Path) -> None:
        self.path, self._folder = path, RunFolder(path)
        if not (path / "recipe.json").is_file():
            raise InputError(f"{path}: not a run's folder. Expected the --out of a face experiment")
        if (results := self._folder.finished()) is None:
            raise InputError(f"{path}: has not finished. Run its command again to resume it")
        description = self._folder.description()
        self.recipe, self.fingerprints = description["recipe"], description["fingerprints"]
        if "embedding_size" not in self.recipe:
            raise InputError(f"{path}: holds a classifier, but this needs the embeddings of a face run")
        self._weights = [results["steps"], results["training_seconds"]]  # these change whenever weights do

    def __str__(self) -> str:
        return f"{self.path} ({self.recipe['method']}, seed {self.recipe['seed']})"

    def load(self) -> Any:
        """The shipped model."""
        import keras

        try:
            return keras.saving.load_model(self._folder.inference_model, compile=False)
        except Exception as error:  # a damaged archive can raise anything
            raise InputError(
                f"{self._folder.inference_model}: missing or damaged. The run's command writes it again"
            ) from error

    def embedder(self) -> Inference:
        from dbt_tf.inference import Inference

        return Inference(self.load(), self.recipe["image_size"])

    def score(self, protocol: Protocol) -> Evaluation:
        """Evaluates, unless the folder holds the result for these weights and this data."""
        if (earlier := self.stored(protocol.name, protocol.fingerprint)) is not None:
            return earlier
        say(f"{self}: scoring {protocol.name}")
        (path := self._folder.evaluation(protocol.name, protocol.fingerprint)).parent.mkdir(exist_ok=True)
        evaluation = protocol.evaluate(self.embedder())
        write_json(path, FORMAT, {"run": self._weights, **asdict(evaluation)})
        return evaluation

    def stored(self, name: str, fingerprint: str) -> Evaluation | None:
        if not (path := self._folder.evaluation(name, fingerprint)).exists():
            return None
        content = read_json(path, FORMAT, ("run", "metrics", "notes", "details"))
        if content["run"] != self._weights:
            return None
        return Evaluation(content["metrics"], content["notes"], content["details"])
