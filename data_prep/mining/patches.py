"""Chooses the squares to cut from one photo. A square is (left, top, side)."""

from dataclasses import dataclass

import numpy as np

Square = tuple[int, int, int]
BACKGROUND, HARD_NEGATIVE = "background", "hard_negative"

_CANDIDATES = 2000
_MAX_OVERLAP = 0.5  # with an earlier patch of the same photo, as a share of the smaller one
_MIN_DEVIATION = 4.0  # in grey levels: below it a patch is a blank border or backdrop


@dataclass(frozen=True)
class Settings:
    """Holds the values of the command-line flags of the same names."""

    size: int
    min_side: int
    per_photo: int
    seed: int


def background_squares(
    photo: np.ndarray, faces: np.ndarray, settings: Settings, rng: np.random.Generator
) -> list[Square]:
    """Return squares that touch no face. Those that need the least enlarging, and so are sharpest, lead."""
    height, width = photo.shape[:2]
    largest = min(height, width, max(2 * settings.size, settings.min_side))
    if largest < settings.min_side:
        return []
    sides = rng.integers(settings.min_side, largest + 1, _CANDIDATES)
    # Drawing beyond the edges puts many squares flush against them, where narrow margins are.
    lefts, tops = (
        np.clip(rng.integers(-sides // 2, extent - sides // 2), 0, extent - sides)
        for extent in (width, height)
    )
    boxes = np.stack([lefts, tops, lefts + sides, tops + sides], axis=1)
    free = np.ones(_CANDIDATES, bool)
    for face in faces:
        free &= _intersection_area(boxes, face) == 0

    squares: list[Square] = []
    while len(squares) < settings.per_photo and free.any():
        best = np.argmax(np.where(free, np.minimum(sides, settings.size), 0))
        square = int(lefts[best]), int(tops[best]), int(sides[best])
        free &= _intersection_area(boxes, boxes[best]) <= _MAX_OVERLAP * np.minimum(sides, sides[best]) ** 2
        if cut(photo, square).std(axis=(0, 1)).max() >= _MIN_DEVIATION:
            squares.append(square)
    return squares


def detection_squares(photo: np.ndarray, detections: np.ndarray, settings: Settings) -> list[Square]:
    """Return a square around each detection that is large enough, moved to lie inside the photo."""
    height, width = photo.shape[:2]
    squares = []
    for left, top, right, bottom in detections:
        side = min(round(max(right - left, bottom - top)), height, width)
        if side >= settings.min_side:
            x = int(np.clip(round((left + right - side) / 2), 0, width - side))
            y = int(np.clip(round((top + bottom - side) / 2), 0, height - side))
            squares.append((x, y, side))
    return squares


def cut(photo: np.ndarray, square: Square) -> np.ndarray:
    left, top, side = square
    return photo[top : top + side, left : left + side]


def _intersection_area(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    extents = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    return np.maximum(extents, 0).prod(axis=1)
