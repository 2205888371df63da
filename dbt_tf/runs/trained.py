"""A trained model in memory: read from its run's folder at once, and written to one at once.

It imports TensorFlow only to load its networks.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbt_tf.evaluation.statistics import Score
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES, SOFTMAX
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs import measurements
from dbt_tf.runs.folder import Description, Results, RunFolder, results_of
from dbt_tf.runs.measurements import (
    FORMAT,
    Evaluation,
    GateScores,
    Head,
    Named,
    ReportData,
    missing,
    read_arrays,
    read_evaluation,
    write_evaluation,
)
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.storage import write_arrays

if TYPE_CHECKING:
    import keras

_CLASS_WEIGHTS = "classifier"


@dataclass(frozen=True)
class Trained:
    """The weights and measurements of a trained model. A part is None or empty if its file was deleted.

    Args:
        backbone: None until `with_networks`, as are the other large parts.
        detector: DBT's head with the early layers, as a model from the input to one logit.
        class_weights: Those of a classifier on embeddings: its class vectors, or a kernel and a bias.
        gallery: The columns of the `Gallery` of a run that names people.
        face_finder: The file of YuNet, if that finds its faces.
        trained_on: The decoded hashes of the `training` inputs and of the `noise`, the `thumbnails` of the
            former, and for sound some `rates` and `lengths`.
        fitted: For each gate score that needs fitting, the arrays that its `fit` gave.
        validation_sample: Some validation inputs with their labels. Empty if there was no such split.
        path: Its run's folder as the user gave it, if it has one.
    """

    description: Description
    backbone: keras.Model = None
    detector: keras.Model | None = None
    head: Head | None = None
    class_weights: list[np.ndarray] = field(default_factory=list)
    gallery: Named | None = None
    face_finder: bytes | None = None
    trained_on: Named = field(default_factory=dict)
    # What `gating.calibration` adds.
    fitted: dict[str, Named] = field(default_factory=dict)
    gate_scores: GateScores | None = None
    validation_sample: Named | None = None
    # What it scored.
    results: Results = field(default_factory=lambda: results_of({}, [], steps=0, seconds=0, scored_on=""))
    report_data: ReportData | None = None
    path: Path | None = None
    _home: RunFolder | None = None  # that path, whatever the working folder becomes
    _stamp: tuple[int, int] | None = None

    @classmethod
    def read(cls, path: Path) -> Trained:
        """Return a finished run without its networks, which is enough for its scores and its report."""
        folder = RunFolder(path)
        stamp, results = folder.stamp(), folder.require_finished()
        return cls(
            folder.description(),
            head=measurements.read_head(folder),
            gate_scores=measurements.read_gate(folder),
            results=results,
            report_data=measurements.read_report_data(folder),
            path=path,
            _home=RunFolder(path.absolute()),
            _stamp=stamp,
        )

    def with_networks(self) -> Trained:
        """Return the model with all that it needs to answer, and that it still lacks."""
        if self.backbone is not None or (folder := self._home) is None:
            return self
        fitted: dict[str, Named] = defaultdict(dict)
        for key, array in (read_arrays(folder.gate_data) or {}).items():
            score, _, name = key.partition("/")
            fitted[score][name] = array
        class_weights = list(fitted.pop(_CLASS_WEIGHTS, {}).values())
        if self.recipe.embeds and not class_weights:
            from dbt_tf.runs import migrate

            class_weights = migrate.class_weights(folder.checkpoints, self.results["steps"])
        whole = replace(
            self,
            backbone=folder.load(),
            detector=folder.load(folder.detector_model) if folder.detector_model.exists() else None,
            class_weights=class_weights,
            gallery=measurements.read_gallery(folder.gallery),
            face_finder=folder.face_finder.read_bytes() if folder.face_finder.exists() else None,
            trained_on=read_arrays(folder.trained_on) or {},
            fitted=dict(fitted),
            validation_sample=read_arrays(folder.validation_sample),
        )
        if not self.home:
            raise InputError(f"{self}: was replaced while it was being read. Try again")
        return whole

    def written(self, folder: RunFolder, before_replacing: Callable[[RunFolder], None]) -> Trained:
        """Put the model in place of the folder's, all at once, and return it as that folder's.

        Args:
            before_replacing: Gets the draft that holds the model, and may add to it or refuse it.
        """
        results = self.results | {"weights": self.weights_digest}
        with folder.finishing(results) as draft:
            self._write(draft)
            before_replacing(draft)
        home = RunFolder(folder.path.absolute())
        return replace(self, results=results, path=folder.path, _home=home, _stamp=folder.stamp())

    def __str__(self) -> str:
        return str(self.path or "this model")

    @property
    def title(self) -> str:
        """Its name in a list of several runs."""
        return f"{self} ({self.recipe.method}, seed {self.recipe.seed})"

    @property
    def recipe(self) -> Recipe:
        return self.description.recipe

    @property
    def folder(self) -> RunFolder:
        """The folder whose files an error should name."""
        return RunFolder(self.path or Path())

    @property
    def home(self) -> RunFolder | None:
        """The folder that it may write to: its own, as long as no other run has taken its place."""
        return self._home if self._home and self._home.stamp() == self._stamp else None

    @functools.cached_property
    def weights_digest(self) -> str:
        return digest(*(digest(weight.numpy()) for weight in self.backbone.weights))

    # Its gate.

    @property
    def split(self) -> int | str:
        """Where the detector leaves the backbone. A linear head may have moved from the recipe's place."""
        if self.head is None and (
            self.recipe.has_gallery or self.recipe.fits_probe or self.recipe.check_head
        ):
            raise missing(self.folder.head)
        return self.head.split if self.head else self.recipe.split

    @property
    def own_gate(self) -> str:
        """The score by which it accepts or refuses. A head that has learnt a shortcut is never that."""
        if self.recipe.gate == DETECTOR and self.head and self.head.leans_on:
            return "mahalanobis" if self.recipe.embeds else SOFTMAX  # new people are of no class
        return self.recipe.gate

    @property
    def probes(self) -> dict[str, Named]:
        """The values of each gate score, by the kind of input."""
        if self.gate_scores is None and not self.recipe.has_gallery:
            raise missing(self.folder.gate)
        return self.gate_scores.by_kind if self.gate_scores else {}

    @property
    def head_scores(self) -> Named:
        """The head's scores on the `real` inputs and the `noise` that it has not learnt, if it has any."""
        if self.head and self.head.unseen:
            return self.head.unseen
        if self.head is None or self.gate_scores is None or not self.gate_scores.validated:
            return {}
        return {kind: self.probes[kind][DETECTOR] for kind in ("real", "noise") if kind in self.probes}

    def gate_names(self) -> list[str]:
        """Return the names of the gate scores that it can give."""
        return [name for name in GATE_SCORES if self._lack(name) is None]

    def gate(self, chosen: str | None = None) -> str:
        """Return the name of the `chosen` score, or of its own. One that it cannot give is refused."""
        name = chosen or self.own_gate
        if error := self._lack(name):
            raise error
        return name

    # Its scores.

    def require_protocols(self) -> str:
        """Return the name of what opens its further tests. A run that has none is refused."""
        if (protocols := KINDS[self.recipe.kind].protocols) is None:
            raise InputError(f"{self}: holds a classifier, but this needs the embeddings of a face run")
        return protocols

    @property
    def scores(self) -> dict[str, Score]:
        """What it scored when it was made."""
        intervals = self.results["intervals"]
        return {name: Score(value, intervals.get(name)) for name, value in self.results["metrics"].items()}

    def keep(self, name: str, evaluation: Evaluation, fingerprint: str | None = None) -> Evaluation:
        """Return a later evaluation, which its folder keeps by the data's `fingerprint`, or by its title."""
        if home := self.home:
            path = home.evaluations / f"{name}-{fingerprint or digest(evaluation.title)}.json"
            write_evaluation(path, evaluation, self._marks[0])
        return evaluation

    def stored(self, name: str, fingerprint: str) -> Evaluation | None:
        """Return the evaluation that was kept for these weights and that data, if any."""
        path = self.home and self.home.evaluations / f"{name}-{fingerprint}.json"
        return read_evaluation(path, self._marks) if path and path.exists() else None

    @functools.cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """The kept evaluations, by their files' names. Of those with one title, only the latest counts."""
        paths = self._home.evaluations.glob("[!.]*.json") if self._home else ()
        latest = {}
        for path in sorted(paths, key=lambda path: (path.stat().st_mtime, path)):
            if evaluation := read_evaluation(path, self._marks):
                latest[evaluation.title or path.stem] = path.stem, evaluation
        return dict(latest.values())

    @property
    def _marks(self) -> list[list[object]]:
        """What its evaluations bear. A run that has no digest of its weights has only the second mark."""
        results = self.results
        by_time: list[object] = [results["steps"], results["training_seconds"]]
        return [[results["weights"]], by_time] if results["weights"] else [by_time]

    def _write(self, draft: RunFolder) -> None:
        draft.write_description(self.description)
        self.backbone.save(draft.inference_model)
        if self.detector is not None:
            self.detector.save(draft.detector_model)
        if self.face_finder is not None:
            draft.face_finder.write_bytes(self.face_finder)
        if self.head is not None:
            measurements.write_head(draft, self.head)
        if self.gate_scores is not None and self.recipe.gate_names:
            measurements.write_gate(draft, self.gate_scores, self.own_gate, self.recipe.fixed_threshold)
        if self.report_data is not None:
            measurements.write_report_data(draft, self.report_data)
        gate_data = {f"{score}/{name}": x for score, own in self.fitted.items() for name, x in own.items()}
        gate_data |= {f"{_CLASS_WEIGHTS}/{number}": x for number, x in enumerate(self.class_weights)}
        for path, arrays in (
            (draft.gate_data, gate_data),
            (draft.trained_on, self.trained_on),
            (draft.validation_sample, self.validation_sample),
            (draft.gallery, self.gallery),
        ):
            if arrays is not None:
                write_arrays(path, FORMAT, arrays)

    def _lack(self, score: str) -> InputError | None:
        """Return the reason why it cannot give a gate score, if there is one."""
        if score == DETECTOR and not self.recipe.detects:
            return InputError(f"--gate-score {score}: {self} has none, as its method is {self.recipe.method}")
        if score == DETECTOR and self.head and self.head.leans_on:
            return InputError(
                f"--gate-score {score}: that of {self} relies on a shortcut, as its report says"
            )
        if score == DETECTOR:
            return missing(self.folder.detector_model) if self.detector is None else None
        if self.recipe.one_class and GATE_SCORES[score].needs_logits:
            return InputError(f"--gate-score {score}: needs classes, but {self} has only one")
        if GATE_SCORES[score].fit:
            return None if score in self.fitted else missing(self.folder.gate_data)
        if self.recipe.embeds and not self.class_weights:
            return InputError(f"--gate-score {score}: needs class weights, which {self} does not hold")
        return None
