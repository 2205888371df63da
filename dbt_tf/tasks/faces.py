"""Face recognition: a margin loss over people, scored by verification."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.images import Labelled
from dbt_tf.data.pairs import Pairs, draw_pairs, read_bin
from dbt_tf.data.recordio import Pack
from dbt_tf.errors import InputError
from dbt_tf.evaluation.verification import FOLDS, fold_accuracies, pair_distances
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

    def __init__(self, recipe: FaceRecipe, data: Path, noise: Path | None) -> None:
        people, validation = _open_people(data), None
        self.benchmarks: dict[str, Pairs] = {}
        if recipe.validation_share:
            people, held_out = _hold_out(people, recipe.validation_share, data)
            self.benchmarks["validation"], validation = draw_pairs(held_out), held_out.images
        super().__init__(recipe, people, validation, noise)
        for path in sorted(path for path in data.iterdir() if _is_bin(path.name)):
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

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        scores = {}
        for name, benchmark in self.benchmarks.items():
            embeddings = self.traced(backbone)(benchmark.images, add_mirror=True)
            folds = fold_accuracies(pair_distances(embeddings, benchmark.pairs), benchmark.same)
            scores[f"{name}/accuracy"] = mean_of_folds(folds)
            scores[f"{name}/accuracy_std"] = Score(float(folds.std()))
        return scores

    def _margins(self) -> dict[str, Any]:
        margins = {name: getattr(self.recipe, name) for name in ("scale", "m1", "m2", "m3")}
        return {**margins, "monotonic": self.recipe.monotonic_margin}


def _is_bin(path: str) -> bool:
    return path.lower().endswith(".bin") and not path.startswith(".") and "/" not in path


def _open_people(data: Path) -> Labelled:
    if (data / "train.rec").exists():
        pack = Pack(data / "train.rec")
        people = Labelled.numbered(pack, pack.labels)
        if people.classes < 2:
            raise InputError(f"{pack.path}: all its images have one label")
        return people
    if any((data / name).exists() for name in ("train.idx", "property")):
        raise InputError(f"{data / 'train.rec'}: missing, though other files of a pack are there")
    if below := next(data.glob("*/train.rec"), None):
        raise InputError(f"--data {data}: holds no train.rec. Did you mean {below.parent}?")
    if data.suffix == ".rec":
        raise InputError(f"--data {data}: expected the folder that holds train.rec")
    return ImageFolder(data, skip=_is_bin).by_subfolder()[0]


def _hold_out(people: Labelled, share: float, data: Path) -> tuple[Labelled, Labelled]:
    """Sets whole people aside, at least one for each fold. The run's seed has no say in which."""
    eligible = np.flatnonzero(np.bincount(people.labels) >= 2)
    count = max(FOLDS, round(share * people.classes))
    if count > min(len(eligible), people.classes - 2):
        raise InputError(
            f"validation_share={share}: needs {count} people with two images or more, and two more to "
            f"train on. {data} has {len(eligible)} such people. Lower it, or set it to 0"
        )
    held_out = np.isin(people.labels, np.random.default_rng(0).permutation(eligible)[:count])
    return people.select(~held_out), people.select(held_out)
