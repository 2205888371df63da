"""Tests of a face network's embeddings, and the commonest: verification on pairs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.pairs import over_used_images, read_bin
from dbt_tf.evaluation.embeddings import fold_accuracies, pair_distances
from dbt_tf.evaluation.statistics import mean_of_folds
from dbt_tf.faces.pairs import read_pair_list
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say


class FaceProtocol(ABC):
    """A test of face embeddings. Making one checks all its data. `name` and `fingerprint` name its scores."""

    name: str
    fingerprint: str
    size: int  # the number of its pairs, or else of its images

    @abstractmethod
    def evaluate(self, embed: ImageRunner) -> Evaluation: ...

    def score(self, trained: Trained) -> Evaluation:
        """Return a run's scores. They can take hours, so its folder keeps them for these weights and data."""
        if (earlier := trained.stored(self.name, self.fingerprint)) is not None:
            return earlier
        say(f"{trained.title}: scoring {self.name}")
        backbone = trained.with_networks().backbone
        return trained.keep(
            self.name, self.evaluate(ImageRunner(backbone, backbone.inputs[0].shape[1])), self.fingerprint
        )


class PairVerification(FaceProtocol):
    """`path` is a `.bin`, or a list of pairs of the crops in `images`."""

    name = "pairs"

    def __init__(self, path: Path, images: Path | None) -> None:
        if images is None or path.suffix.lower() == ".bin":
            self._pairs = read_bin(path)
        else:
            self._pairs = over_used_images(read_pair_list(path, ImageFolder(images, whole=True)))
            refuse_raw_photos(self._pairs.images)
        self._path, self.size = path, len(self._pairs.same)
        self.fingerprint = digest(path.stem.lower(), self._pairs.fingerprint())

    def evaluate(self, embed: ImageRunner) -> Evaluation:
        pairs, metric = self._pairs, f"{self._path.stem.lower()}/accuracy"
        distances = pair_distances(embed(pairs.images, add_mirror=True), pairs.pairs)
        score = mean_of_folds(fold_accuracies(distances, pairs.same), len(pairs.same))
        note = score.interval_text(f"{len(pairs.same):,} pairs")
        return Evaluation({metric: score.value}, {metric: note}, title=str(self._path))
