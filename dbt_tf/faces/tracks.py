"""Follows each face through a video, and names its track from all the frames that show it.

A face continues a track if it has the same name or looks like it. It may be hidden for three seconds within a
shot, but after a cut a track ends unless its face is seen at once. Every frame is another chance for a
stranger, so a track with few named frames needs a higher similarity than a photo does.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import resize
from dbt_tf.deploy.prediction import Row
from dbt_tf.events.pieces import Piece
from dbt_tf.faces.alignment import SIDE, similarity
from dbt_tf.faces.matching import UNKNOWN
from dbt_tf.faces.sface import SFACE_TAIL

_LONGEST_GAP = 3.0  # seconds for which a face may be hidden or blurred
_ALIKE_IN_PLACE, _ALIKE_ELSEWHERE = SFACE_TAIL.cosine(0.01), SFACE_TAIL.cosine(0.001)  # shares of strangers
_BAD_VIEW = 0.5  # of the clarity of a track's clearest face
_CLEARLY = 0.15  # above the threshold: no blur makes a face so like someone else
_MOST_MOVE = 0.75  # of a face's size, between two frames
_GLIMPSE_SIDE, _CUT_LIKENESS = 16, 0.6


def glimpse(frame: NDArray[np.uint8]) -> np.ndarray:
    """Return a frame's coarse layout, as a unit vector."""
    values = resize(frame, _GLIMPSE_SIDE, _GLIMPSE_SIDE).ravel().astype(np.float32)
    return cv2.normalize(values - values.mean(), values).ravel()


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(before @ after < _CUT_LIKENESS)


def clarity(crop: NDArray[np.uint8], landmarks: np.ndarray) -> float:
    """Return how sharp and how frontal an aligned face is. Only ratios of such values have a meaning."""
    middle = cv2.cvtColor(
        resize(crop, SIDE, SIDE)[SIDE // 3 : -SIDE // 6, SIDE // 4 : -SIDE // 4], cv2.COLOR_RGB2GRAY
    )
    sharpness = min(cv2.Sobel(middle, cv2.CV_32F, *order, ksize=5).std() for order in ((2, 0), (0, 2)))
    left_eye, right_eye, nose, *_ = landmarks @ similarity(landmarks)[0, :2]
    turn = abs(2 * nose - left_eye - right_eye) / max(abs(right_eye - left_eye), 1)
    return float(sharpness / (middle.std() + 1) / (1 + turn) ** 2)


@dataclass(eq=False)
class _Track:
    """One face in several frames.

    Args:
        total: The sum of its embeddings.
        box: Where it was last seen, unless the shot has changed since.
        clarity: That of its clearest face.
        replaces: The track in whose place it appeared, and of which it may be only a bad view.
        similarities: Those of its accepted faces, by the `person` that each got.
        best: The row of the highest of those.
    """

    start: float
    end: float = math.nan
    total: np.ndarray | float = 0.0
    box: np.ndarray | None = None
    clarity: float = 0.0
    replaces: _Track | None = None
    similarities: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    best: dict[str, Row] = field(default_factory=dict)

    def add(self, face: Piece) -> None:
        self.end, self.box = face.end, np.array(face.row["box"])
        self.clarity = max(self.clarity, face.clarity)
        self.total = self.total + np.array(face.row["embedding"])
        if face.is_accepted:
            own = self.similarities[person := str(face.answer)]
            if face.strength > max(own, default=-math.inf):
                self.best[person] = face.row
            own.append(face.strength)

    def is_at(self, face: Piece) -> bool:
        box = np.array(face.row["box"])
        return self.box is not None and np.abs(box - self.box).max() < _MOST_MOVE * max(box[2:] - box[:2])

    def fit(self, face: Piece, alike: float) -> float:
        """Return how well a face continues the track, or 0. Out of its place, its cosine must be `alike`."""
        names, name = self.best.keys() - {UNKNOWN}, {face.answer} - {None, UNKNOWN}
        cosine = float(
            np.dot(np.array(face.row["embedding"]), self.total) / (np.linalg.norm(self.total) or 1)
        )
        fits = names == name if names and name else cosine > (_ALIKE_IN_PLACE if self.is_at(face) else alike)
        return 1 + cosine if fits else 0

    def is_bad_view_of(self, other: _Track, threshold: float) -> bool:
        best = max(map(max, self.similarities.values()))
        return self.clarity < _BAD_VIEW * other.clarity and best < threshold + _CLEARLY

    def event(self, threshold: float) -> Piece:
        """Return the track with the row of its best face."""
        person = min(self.best, key=lambda name: name == UNKNOWN)
        is_named = is_convincing(
            self.similarities[person], sum(map(len, self.similarities.values())), threshold
        )
        return Piece(self.start, self.end, self.best[person] | ({} if is_named else {"person": UNKNOWN}))


def is_convincing(similarities: list[float], frames: int, threshold: float) -> bool:
    """Return whether these similarities, in some of a track's `frames`, earn a name.

    Each frame is another chance for a stranger. So by Simes's rule, the best k of n frames must all be rarer
    by the factor n / k than the threshold asks, for some k.
    """
    ranks = np.arange(1, len(similarities) + 1)
    return bool((np.sort(similarities)[::-1] >= threshold + SFACE_TAIL.scale * np.log(frames / ranks)).any())


def tracks(pieces: Iterable[Piece], threshold: float) -> Iterator[Piece]:
    """Yield each track as it ends. A piece is a face with its embedding, or else a frame without any.

    Args:
        threshold: The similarity above which a single face gets a name.
    """
    ongoing = list[_Track]()
    for start, group in groupby(pieces, lambda piece: piece.start):
        frame = list(group)
        # A face has left if someone else has its place, or if it was not seen straight after a cut.
        replaced = [x.replaces for x in ongoing if x.replaces and not x.is_bad_view_of(x.replaces, threshold)]
        ended = [x for x in ongoing if x.box is None or x in replaced or x.end + _LONGEST_GAP < start]
        yield from (track.event(threshold) for track in ended)
        ongoing = [track for track in ongoing if track not in ended]
        for track in ongoing:
            track.box = None if frame[0].is_after_cut else track.box
            track.replaces = track.replaces if track.box is not None and track.replaces in ongoing else None
        faces = [piece for piece in frame if piece.row["embedding"]]
        ongoing = _followed(ongoing, faces, threshold)
    yield from (track.event(threshold) for track in ongoing)


def _followed(ongoing: list[_Track], faces: list[Piece], threshold: float) -> list[_Track]:
    """Return the tracks after one more frame. The best fits are joined first."""
    fits, joined = np.zeros((len(faces), len(ongoing))), dict[int, _Track]()
    for number, face in enumerate(faces):
        # All blurred faces look alike, so one that may be a bad view of a track joins none elsewhere.
        is_bad_view = any(x.is_at(face) and face.clarity < _BAD_VIEW * x.clarity for x in ongoing)
        alike = math.inf if is_bad_view else max(threshold, _ALIKE_ELSEWHERE)
        fits[number] = [track.fit(face, alike) for track in ongoing]
    while fits.any():
        number, column = divmod(int(fits.argmax()), len(ongoing))
        joined[number], fits[number], fits[:, column] = ongoing[column], 0, 0
    seen, new = set(joined.values()), []
    missed = [track for track in ongoing if track not in seen]
    for number, face in enumerate(faces):
        if number in joined:
            joined[number].add(face)
        elif face.is_accepted:
            new.append(_Track(face.start, replaces=next((x for x in missed if x.is_at(face)), None)))
            new[-1].add(face)
    for track in seen:
        if track.replaces in seen:  # two faces at once are two people
            track.replaces = None
    return [track for track in ongoing if track in seen or track.replaces not in seen] + new
