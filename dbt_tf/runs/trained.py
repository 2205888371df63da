"""All that a finished run ships, in memory: read from its folder at once, and written to one at once."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs import measurements, migrate
from dbt_tf.runs.finished import Evaluation, Run
from dbt_tf.runs.folder import Description, Results, RunFolder
from dbt_tf.runs.gallery import Gallery
from dbt_tf.runs.measurements import GateScores, Head, ReportData, missing, own_gate, read_arrays
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.storage import write_arrays

_CLASS_WEIGHTS = "classifier"

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trained:
    """The weights and measurements of a trained model. A part is None or empty if its file was deleted.

    Args:
        detector: DBT's head with the early layers, as a model from the input to one logit.
        class_weights: Those of a classifier on embeddings: its class vectors, or a kernel and a bias.
        fitted: For each gate score that needs fitting, the arrays that its `fit` gave.
        validation_sample: Some validation inputs with their labels. Empty if there was no such split.
        trained_on: The decoded hashes of the `training` inputs and of the `noise`, the `thumbnails` of the
            former, and for sound some `rates` and `lengths`.
        run: The folder that it was read from, if any.
        gallery: The people whom a run of the preset `faces` knows.
    """

    description: Description
    results: Results
    backbone: keras.Model
    detector: keras.Model | None
    head: Head | None
    class_weights: list[np.ndarray]
    fitted: dict[str, Arrays]
    gate_scores: GateScores | None
    validation_sample: Arrays | None
    trained_on: Arrays
    report_data: ReportData | None
    run: Run | None = None
    gallery: Gallery | None = None

    @classmethod
    def read(cls, run: Run) -> Trained:
        folder = run.folder
        fitted: dict[str, Arrays] = defaultdict(dict)
        for key, array in (read_arrays(folder.gate_data) or {}).items():
            score, _, name = key.partition("/")
            fitted[score][name] = array
        class_weights = list(fitted.pop(_CLASS_WEIGHTS, {}).values())
        if run.recipe.embeds and not class_weights:
            class_weights = migrate.class_weights(folder, run.results["steps"])
        trained = cls(
            run.description,
            run.results,
            run.load(),
            run.load(folder.detector_model) if folder.detector_model.exists() else None,
            measurements.read_head(folder),
            class_weights,
            dict(fitted),
            measurements.read_gate(folder),
            read_arrays(folder.validation_sample),
            read_arrays(folder.trained_on) or {},
            measurements.read_report_data(folder),
            run,
            Gallery.read(folder.gallery),
        )
        if not run.is_current():
            raise InputError(f"{run.path}: was replaced while it was being read. Try again")
        return trained

    @functools.cached_property
    def weights_digest(self) -> str:
        return digest(*(digest(weight.numpy()) for weight in self.backbone.weights))

    @contextmanager
    def writing(self, folder: RunFolder) -> Iterator[RunFolder]:
        """Yield a draft that holds the model. It replaces the folder's model if the block ends well."""
        with folder.finishing(self.results | {"weights": self.weights_digest}) as draft:
            self._write(draft)
            yield draft

    def _write(self, draft: RunFolder) -> None:
        draft.write_description(self.description)
        self.backbone.save(draft.inference_model)
        if self.detector is not None:
            self.detector.save(draft.detector_model)
        if self.head is not None:
            measurements.write_head(draft, self.head)
        if self.gallery is not None:
            self.gallery.write(draft.gallery)
        if self.gate_scores is not None:
            measurements.write_gate(draft, self.gate_scores, own_gate(self.recipe, self.head))
        if self.report_data is not None:
            measurements.write_report_data(draft, self.report_data)
        if self.validation_sample is not None:
            write_arrays(draft.validation_sample, measurements.FORMAT, self.validation_sample)
        arrays = {f"{score}/{name}": x for score, own in self.fitted.items() for name, x in own.items()}
        arrays |= {f"{_CLASS_WEIGHTS}/{number}": x for number, x in enumerate(self.class_weights)}
        write_arrays(draft.gate_data, measurements.FORMAT, arrays)
        write_arrays(draft.trained_on, measurements.FORMAT, self.trained_on)

    def __str__(self) -> str:
        return str(self.run.path) if self.run else "this model"

    @property
    def recipe(self) -> Recipe:
        return self.description.recipe

    @property
    def folder(self) -> RunFolder:
        """The folder whose files an error should name."""
        return RunFolder(self.run.path if self.run else Path())

    @property
    def current_run(self) -> Run | None:
        """The folder that it was read from, as long as no other run has taken its place."""
        return self.run if self.run and self.run.is_current() else None

    @property
    def split(self) -> int | str:
        """Where the detector leaves the backbone. A linear head may have moved from the recipe's place."""
        if self.head is None and (self.recipe.frozen or self.recipe.fits_probe or self.recipe.check_head):
            raise missing(self.folder.head)
        return self.head.split if self.head else self.recipe.split

    def gate_names(self) -> list[str]:
        """Return the names of the gate scores that it can give."""
        return [name for name in GATE_SCORES if self._lack(name) is None]

    def gate(self, chosen: str | None = None) -> str:
        """Return the name of the `chosen` score, or of its own. One that it cannot give is refused."""
        name = chosen or own_gate(self.recipe, self.head)
        if error := self._lack(name):
            raise error
        return name

    def kept(self, name: str, evaluation: Evaluation) -> Evaluation:
        """Return an evaluation, which any folder keeps for its report in place of one with the same title."""
        if self.run:
            self.run.keep(name, digest(evaluation.title), evaluation)
        return evaluation

    def _lack(self, score: str) -> InputError | None:
        """Return the reason why it cannot give a gate score, if there is one."""
        if score == DETECTOR and not self.recipe.detects:
            return InputError(f"--gate-score {score}: {self} has none, as its method is {self.recipe.method}")
        if score == DETECTOR and self.head and self.head.leans_on:
            return InputError(f"--gate-score {score}: that of {self} leans on a shortcut, as its report says")
        if score == DETECTOR:
            return missing(self.folder.detector_model) if self.detector is None else None
        if GATE_SCORES[score].fitted:
            return None if score in self.fitted else missing(self.folder.gate_data)
        if self.recipe.embeds and not self.class_weights:
            return InputError(f"--gate-score {score}: needs class weights, which {self} does not hold")
        return None
