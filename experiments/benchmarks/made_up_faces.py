"""A face task of any number of people that needs no files."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.images import Images, Labelled, encode
from dbt_tf.tasks.faces import FaceTask
from dbt_tf.tasks.images import ImageTask
from dbt_tf.training.recipe import FaceRecipe


class MadeUpFaces(FaceTask):
    """One image of random pixels for each person."""

    def __init__(self, recipe: FaceRecipe, classes: int) -> None:
        people = Labelled(_Random(classes, recipe.image_size), np.arange(classes, dtype=np.int32))
        ImageTask.__init__(self, recipe, people, None, None)
        self.benchmarks = {}


@dataclass(frozen=True)
class _Random(Images):
    count: int
    side: int

    def __len__(self) -> int:
        return self.count

    def read(self, index: int) -> bytes:
        return encode(
            np.random.default_rng(index).integers(256, size=(self.side, self.side, 3), dtype=np.uint8)
        )

    def name(self, index: int) -> str:
        return f"made-up image {index}"

    def fingerprint(self) -> str:
        return f"{self.count} of {self.side}"
