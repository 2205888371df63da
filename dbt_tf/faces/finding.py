"""Finds every face in a photo, whichever way up it lies. A subclass of `Finder` gives the detector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import resize

_CLEAR_SCORE = 0.9  # a face on its side seldom reaches it
_GLANCE_SIDE = 448  # of the copy that is tried on its other sides
_MAX_OVERLAP = 0.3  # of two boxes, over their union


class Face(NamedTuple):
    """One face: its box as (left, top, right, bottom), and its five landmarks as rows of (x, y)."""

    box: NDArray[np.floating]
    landmarks: NDArray[np.floating]
    score: float = 1.0

    @property
    def area(self) -> float:
        return float(np.prod(self.box[2:] - self.box[:2]))

    def distance(self, point: NDArray[np.floating]) -> float:
        """Return the distance from the box's centre to `point`."""
        return float(np.linalg.norm((self.box[:2] + self.box[2:]) / 2 - point))

    def holds(self, point: NDArray[np.floating]) -> bool:
        """Return whether `point` lies in the box."""
        return bool(((self.box[:2] <= point) & (point <= self.box[2:])).all())

    def scaled(self, factor: float) -> Face:
        """Return the face in a photo that is so many times as large."""
        return Face(self.box * factor, (self.landmarks + 0.5) * factor - 0.5, self.score)

    def turned_back(self, turns: int, shape: tuple[int, ...]) -> Face:
        """Return a face that was found in `np.rot90(photo, turns)`, in a photo of this shape."""
        points = np.vstack([self.box.reshape(2, 2), self.landmarks])
        for turn in reversed(range(turns)):
            width_before_turn = shape[1 - turn % 2]
            points = np.column_stack([width_before_turn - 1 - points[:, 1], points[:, 0]])
        return Face(np.sort(points[:2], axis=0).ravel(), points[2:], self.score)


class Finder(ABC):
    """A detector of upright faces, which several threads may call at once.

    A detector finds many a face on its side too, with a lower score and with wrong landmarks.

    Attributes:
        least_score: The score from which a box counts as a face.
        person_score: One that hardly anything but a person reaches.
        lead: By how much a face must score higher in a turned photo, to be read that way.
    """

    least_score: float
    person_score: float
    lead: float

    @abstractmethod
    def upright(self, photo: NDArray[np.uint8], least_score: float) -> list[Face]:
        """Return the faces in an RGB photo as it lies. Their boxes may reach outside it."""

    def __call__(self, photo: NDArray[np.uint8]) -> list[Face]:
        """Return the faces from left to right, with their boxes cut to the photo."""
        faces = self.upright(photo, self.least_score)
        if _top_score(faces) < _CLEAR_SCORE and (turns := self._better_side(photo, _top_score(faces))):
            turned = self.upright(np.rot90(photo, turns), self.least_score)
            rivals = [x.turned_back(turns, photo.shape)._replace(score=x.score - self.lead) for x in turned]
            faces = without_overlaps(faces + rivals)
        faces = [face._replace(box=face.box.clip(0, photo.shape[1::-1] * 2)) for face in faces]
        return sorted(faces, key=lambda face: face.box[0])

    def _better_side(self, photo: NDArray[np.uint8], upright_score: float) -> int:
        """Return the number of quarter turns after which the photo clearly shows a face, or 0."""
        small, _ = shrunk(photo, _GLANCE_SIDE)
        to_reach = max(_CLEAR_SCORE, upright_score + self.lead)
        scores = {turns: _top_score(self.upright(np.rot90(small, turns), to_reach)) for turns in (1, 3, 2)}
        return max(scores, key=scores.__getitem__) if any(scores.values()) else 0


def without_overlaps(faces: list[Face]) -> list[Face]:
    """Return the faces that overlap no better one."""
    boxes = [[*face.box[:2].tolist(), *(face.box[2:] - face.box[:2]).tolist()] for face in faces]
    return [faces[x] for x in cv2.dnn.NMSBoxes(boxes, [float(x.score) for x in faces], 0, _MAX_OVERLAP)]


def shrunk(photo: NDArray[np.uint8], most: int) -> tuple[NDArray[np.uint8], float]:
    """Return the photo with no side longer than `most`, and the factor by which it has shrunk."""
    factor = max(1.0, max(photo.shape[:2]) / most)
    height, width = (max(1, int(side / factor + 1e-6)) for side in photo.shape[:2])
    return resize(photo, height, width), factor


def _top_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0)
