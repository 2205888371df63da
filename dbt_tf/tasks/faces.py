"""Face recognition: a margin loss over people, scored by verification."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np

from dbt_tf.data.images import digest
from dbt_tf.data.noise import open_noise
from dbt_tf.data.pairs import Pairs, draw_pairs, read_bin
from dbt_tf.data.people import hold_out_people, is_bin, open_people
from dbt_tf.errors import InputError
from dbt_tf.evaluation.verification import fold_accuracies, pair_distances
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin, Hyperspherical
from dbt_tf.progress import say
from dbt_tf.reporting.statistics import Score, mean_of_folds
from dbt_tf.tasks.images import ImageTask
from dbt_tf.tasks.task import Network
from dbt_tf.training.recipe import FaceRecipe


class FaceTask(ImageTask):
    """`data` holds a pack or a folder per person, and any number of verification `.bin` files."""

    recipe: FaceRecipe

    def __init__(self, recipe: FaceRecipe, data: Path, *noise: Path) -> None:
        people, validation = open_people(data), None
        self.benchmarks: dict[str, Pairs] = {}
        if recipe.validation_share:
            people, held_out = hold_out_people(people, recipe.validation_share, data)
            self.benchmarks["validation"], validation = draw_pairs(held_out), held_out.images
        super().__init__(recipe, people, validation, open_noise(*noise) if recipe.uses_noise else None)
        for path in sorted(path for path in data.iterdir() if is_bin(path.name)):
            if (name := path.stem.lower()) in (*self.benchmarks, "train", "detector"):
                raise InputError(f"{path}: the name {name!r} is taken by other scores. Rename the file")
            self.benchmarks[name] = read_bin(path)
        if not self.benchmarks:
            say(f"{data}: has no verification .bin, and validation_share is 0, so nothing will be scored")

    def network(self, classes: int) -> Network:
        backbone = self._backbone(embedding_size=self.recipe.embedding_size, dropout=self.recipe.dropout)
        on_sphere = self.recipe.class_loss == "margin"
        classifier = CosineClassifier(classes) if on_sphere else keras.layers.Dense(classes, dtype="float32")
        classifier.build(backbone.output_shape)
        return Network(backbone, classifier)

    def classification_loss(self) -> keras.Loss:
        if self.recipe.class_loss != "margin":
            return super().classification_loss()
        return CombinedMargin(**self._margins())

    def detection_loss(self) -> str | keras.Loss:
        if self.recipe.detection_loss != "hyperspherical":
            return self.recipe.detection_loss
        return Hyperspherical(**self._margins(), as_printed=self.recipe.prototype_term == "as_printed")

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        embed = self.traced(backbone)
        return {name: embed(pairs.images, add_mirror=True) for name, pairs in self.benchmarks.items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores = {}
        for name, benchmark in self.benchmarks.items():
            folds = fold_accuracies(pair_distances(outputs[name], benchmark.pairs), benchmark.same)
            scores[f"{name}/accuracy"] = mean_of_folds(folds)
            scores[f"{name}/accuracy_std"] = Score(float(folds.std()))
        return scores

    def scored_on(self) -> str:
        return digest(*(digest(name, pairs.fingerprint()) for name, pairs in self.benchmarks.items()))

    def _margins(self) -> dict[str, Any]:
        margins = {name: getattr(self.recipe, name) for name in ("scale", "m1", "m2", "m3")}
        return {**margins, "monotonic": self.recipe.monotonic_margin}
