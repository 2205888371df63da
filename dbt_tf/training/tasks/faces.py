"""Face recognition: a margin loss over people, scored by verification."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from dbt_tf import backbones
from dbt_tf.data.faces.people import FaceData, open_faces
from dbt_tf.evaluation.statistics import Score, mean_of_folds
from dbt_tf.evaluation.verification import fold_accuracies, pair_distances
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin, Hyperspherical
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.task import Network
from dbt_tf.utils.fingerprints import digest


class FaceTask(ImageTask):
    recipe: FaceRecipe
    data: FaceData

    @staticmethod
    def read_data(settings: Any, path: Path) -> FaceData:
        return open_faces(path, settings.validation_share)

    def network(self, classes: int) -> Network:
        options: Any = {"embedding_size": self.recipe.embedding_size, "dropout": self.recipe.dropout}
        backbone = self._with_scaling(backbones.build(self.recipe.backbone, self._shape, **options))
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
        embed = self.feed(backbone)
        return {name: embed(pairs.images, add_mirror=True) for name, pairs in self.data.benchmarks.items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores = {}
        for name, benchmark in self.data.benchmarks.items():
            folds = fold_accuracies(pair_distances(outputs[name], benchmark.pairs), benchmark.same)
            scores[f"{name}/accuracy"] = mean_of_folds(folds, len(benchmark.same))
            scores[f"{name}/accuracy_std"] = Score(float(folds.std()))
        return scores

    def scored_on(self) -> str:
        return digest(*(digest(name, pairs.fingerprint()) for name, pairs in self.data.benchmarks.items()))

    def _margins(self) -> dict[str, Any]:
        margins = {name: getattr(self.recipe, name) for name in ("scale", "m1", "m2", "m3")}
        return {**margins, "monotonic": self.recipe.monotonic_margin}
