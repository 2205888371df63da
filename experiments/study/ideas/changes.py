"""Changes to a labelled batch. Each is given as many other images, its material, to work with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """Square images in floats from 0 to 255, and their labels, which lie below `classes`.

    Material has its images' numbers as labels.
    """

    images: np.ndarray
    labels: np.ndarray
    classes: int

    def first(self, count: int) -> Rows:
        return Rows(self.images[:count], self.labels[:count], self.classes)

    def with_new_classes(self, other: Rows) -> Rows:
        labels = np.concatenate([self.labels, self.classes + other.labels])
        return Rows(np.concatenate([self.images, other.images]), labels, self.classes + other.classes)


@dataclass(frozen=True)
class Change(ABC):
    """With `grey` or `training` as its material, a change is the control for itself with `background`."""

    material: Literal["background", "training", "grey"] = "background"

    @abstractmethod
    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows: ...


@dataclass(frozen=True)
class Blend(Change):
    """Lets the material show through, by a share of up to `most`."""

    most: float = 0.4

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        shares = rng.uniform(0, self.most, (len(rows.images), 1, 1, 1))
        return rows._replace(images=rows.images + shares * (material.images - rows.images))


@dataclass(frozen=True)
class Paste(Change):
    """Covers a square with the material's. It is `side` of the image wide, and may overhang the edge."""

    side: float = 0.5

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        count, size = rows.images.shape[:2]
        down, across = np.abs((np.arange(size) + 0.5) / size - rng.random((2, count, 1))) < self.side / 2
        covered = down[:, :, None, None] & across[:, None, :, None]
        return rows._replace(images=np.where(covered, material.images, rows.images))


@dataclass(frozen=True)
class Relight(Change):
    """Multiplies by the material's broad pattern of light and colour, raised to a power of up to `most`."""

    most: float = 0.7

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        count, size = rows.images.shape[:2]
        places = np.arange(size) / size
        blur = np.exp(-0.5 * ((places[:, None] - places) / 0.15) ** 2).astype(np.float32)
        blur /= blur.sum(axis=1, keepdims=True)
        light = np.log(np.einsum("yi,nijc,xj->nyxc", blur, material.images, blur, optimize=True) + 16)
        light -= light.mean(axis=(1, 2, 3), keepdims=True)
        gains = np.exp(rng.uniform(0, self.most, (count, 1, 1, 1)) * light)
        return rows._replace(images=np.minimum(rows.images * gains, 255))


@dataclass(frozen=True)
class TurnedClasses(Change):
    """Adds turned copies of `ratio` of the rows. Each class at each angle is a class of its own."""

    ratio: float = 0.5

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        some = rows.first(round(self.ratio * len(rows.images)))
        turns = rng.integers(3, size=len(some.images))
        labels = turns * rows.classes + some.labels
        return rows.with_new_classes(Rows(_turned(some.images, turns + 1), labels, 3 * rows.classes))


@dataclass(frozen=True)
class AngleClasses(Change):
    """Adds turned material, `ratio` rows to a labelled one. Each of the four angles is a class."""

    ratio: float = 0.5

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        some = material.first(round(self.ratio * len(rows.images)))
        turns = rng.integers(4, size=len(some.images))
        return rows.with_new_classes(Rows(_turned(some.images, turns), turns, 4))


@dataclass(frozen=True)
class ImageClasses(Change):
    """Adds material, `ratio` rows to a labelled one. Each of its images is a class."""

    ratio: float = 0.5

    def __call__(self, rows: Rows, material: Rows, rng: np.random.Generator) -> Rows:
        return rows.with_new_classes(material.first(round(self.ratio * len(rows.images))))


def _turned(images: np.ndarray, turns: np.ndarray) -> np.ndarray:
    return np.stack([np.rot90(image, count) for image, count in zip(images, turns, strict=True)])
