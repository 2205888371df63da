"""Verification on IJB (Table 5) and YTF (Table 4), and the angles of Table 7."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.evaluation.embeddings import centres, fold_accuracies, pair_distances, unit
from dbt_tf.evaluation.statistics import mean_of_folds
from dbt_tf.faces.people import open_people
from dbt_tf.faces.protocols import FaceProtocol, PairVerification
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.options import Tests
from dbt_tf.paper import distractors
from dbt_tf.paper.angles import class_angles
from dbt_tf.paper.distractors import held_out_people
from dbt_tf.paper.ijb import IJB, pair_scores, tar_at_far
from dbt_tf.paper.ytf import open_videos
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.fingerprints import digest

_FARS = tuple(f"1e-{power}" for power in range(6, 0, -1))


class IJBVerification(FaceProtocol):
    def __init__(self, root: Path) -> None:
        self._ijb = IJB(root)
        self._pairs, self._genuine = self._ijb.pairs()
        self.name, self.size = self._ijb.name, len(self._genuine)
        self.fingerprint = digest(self._ijb.fingerprint(), self._pairs.astype("<i4"), self._genuine)

    def evaluate(self, embed: ImageRunner) -> Evaluation:
        features = self._ijb.pool(embed.batches(self._ijb.faces, add_mirror=True))
        points = tar_at_far(pair_scores(features, self._pairs), self._genuine, list(map(float, _FARS)))
        impostors, evaluation = int((~self._genuine).sum()), Evaluation({})
        for target, (tar, far) in zip(_FARS, points, strict=True):
            evaluation.metrics[name := f"{self.name}/tar_at_far_{target}"] = tar
            count = f"{round(far * impostors):,} of {impostors:,} impostor pairs"
            evaluation.notes[name] = f"FAR reached {far:.2e}: {count}"
        return evaluation


class YTF(FaceProtocol):
    name = "ytf"

    def __init__(self, root: Path, splits: Path | None = None) -> None:
        self._splits = splits or root / "splits.txt"
        self._videos = videos = open_videos(root, self._splits)
        refuse_raw_photos(videos.frames.rows)
        self.size = len(videos.same)
        self.fingerprint = digest(videos.frames.fingerprint(), videos.pairs.astype("<i4"), videos.same)

    def evaluate(self, embed: ImageRunner) -> Evaluation:
        videos = self._videos
        features = centres(map(unit, embed.batches(videos.frames.rows)), videos.frames.labels)
        folds = fold_accuracies(pair_distances(features, videos.pairs), videos.same)
        score = mean_of_folds(folds, len(videos.same))
        note = score.interval_text(f"{len(videos.same):,} pairs of {self._splits.name}")
        return Evaluation({"ytf/accuracy": score.value}, {"ytf/accuracy": note})


class Angles(FaceProtocol):
    name = "angles"

    def __init__(self, people: Labelled) -> None:
        refuse_raw_photos(people.rows)
        self._people, self.fingerprint, self.size = people, people.fingerprint(), len(people.labels)

    @classmethod
    def of_folder(cls, root: Path) -> Angles:
        return cls(open_people(root).train)

    def evaluate(self, embed: ImageRunner) -> Evaluation:
        people = self._people
        angles = class_angles(embed(people.rows, add_mirror=True), people.labels)
        lone = int((np.bincount(people.labels) == 1).sum())
        note = f"{lone:,} of {people.classes:,} people have one image, and count as 0"
        metrics = {f"angles/{name}_degrees": value for name, value in angles.items()}
        return Evaluation(metrics, {"angles/intra_degrees": note})


def open_protocols(tests: Tests, runs: Sequence[Trained] = ()) -> list[FaceProtocol]:
    """Open and check the data of each face protocol. `held_out` takes the people that `runs` set aside."""
    protocols: list[FaceProtocol] = [PairVerification(path, tests.images) for path in tests.pairs]
    if tests.ijb:
        protocols.append(IJBVerification(tests.ijb))
    if tests.ytf:
        protocols.append(YTF(tests.ytf, tests.splits))
    if tests.angles:
        protocols.append(Angles.of_folder(tests.angles))
    if tests.held_out:
        protocols.append(Angles(held_out_people(tests.held_out, runs)))
    if tests.distractors and tests.gallery and tests.probes:
        lineup = distractors.folder_lineup(tests.gallery, tests.probes)
        protocols.append(distractors.Distractors(lineup, tests.distractors))
    elif tests.distractors and tests.ijb:
        protocols.append(distractors.Distractors(distractors.ijb_lineup(tests.ijb), tests.distractors))
    return protocols
