"""Finds faces with YuNet (Wu, Peng and Yu, 2023), through OpenCV, in photos of any size.

YuNet sees faces of about 20 to 300 pixels, and its memory grows with the area. So a photo is searched at its
own size and at ever smaller ones, each in tiles.
"""

import math
import threading
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dbt_tf.faces.finding import Face, Finder, shrunk, without_overlaps
from dbt_tf.faces.public import YUNET_MODEL
from dbt_tf.recipes.own import YUNET
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import require_size

_TILE, _OVERLAP = 768, 96  # a larger face on a seam is found at the next size
_STEP = 3  # from one size to the next
_LARGEST_FACE, _SMALL_FACE, _SMALLEST_FACE = 320, 48, 20
_MOST_DOUBT = 0.2
_MOST_BYTES = 16 << 20  # of the file, which has 0.2 MB
_SEAM = 4  # a box that ends this near to where a tile was cut may be part of a face
_LEAST_SIDE = 64  # OpenCV 4 gives random boxes for a narrower image

_LOG: Any = getattr(cv2.utils, "logging", cv2)  # it has moved since OpenCV 4.11
_CREATING = threading.Lock()


class YuNet(Finder):
    """Takes the bytes of the ONNX file."""

    least_score, person_score, lead = 0.65, 0.9, 0.03

    def __init__(self, model: bytes) -> None:
        self._model = np.frombuffer(model, np.uint8)
        self._of_thread = threading.local()  # a detector has a state

    def upright(self, photo: NDArray[np.uint8], least_score: float) -> list[Face]:
        faces, factor = list(self._in_tiles(photo, least_score)), 1.0
        while min(photo.shape[:2]) > (_OVERLAP if max(photo.shape[:2]) > _TILE else _LARGEST_FACE):
            photo, step = shrunk(photo, max(photo.shape[:2]) // _STEP)
            factor *= step
            faces += [face.scaled(factor) for face in self._in_tiles(photo, least_score)]
        return [x for x in without_overlaps(faces) if x.score >= least_score + _doubt(x)]

    def _in_tiles(self, photo: NDArray[np.uint8], least_score: float) -> Iterator[Face]:
        height, width, _ = photo.shape
        for (top, bottom), (left, right) in product(_spans(height), _spans(width)):
            tile = np.array([left, top, right, bottom])
            is_seam = tile != (0, 0, width, height)
            for row in self._detect(photo[top:bottom, left:right], least_score):
                corner = row[:2] + tile[:2]
                box = np.hstack([corner, corner + row[2:4]])
                if not is_seam[(box - tile) * (1, 1, -1, -1) < _SEAM].any():
                    yield Face(box, row[4:14].reshape(5, 2) + tile[:2], float(row[14]))

    def _detect(self, pixels: NDArray[np.uint8], least_score: float) -> np.ndarray:
        """Return a row for each face: its corner, its size, five landmarks and its score."""
        below, beside = (max(0, _LEAST_SIDE - side) for side in pixels.shape[:2])
        bgr = cv2.copyMakeBorder(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), 0, below, 0, beside, 0)
        detector = self._detector()
        detector.setInputSize(bgr.shape[1::-1])
        detector.setScoreThreshold(least_score)
        _, table = detector.detect(bgr)
        return np.zeros((0, 15)) if table is None else table

    def _detector(self) -> cv2.FaceDetectorYN:
        if not hasattr(self._of_thread, "detector"):
            with _CREATING:  # OpenCV 5 warns of an argument that it passes to itself
                level, no_config = _LOG.setLogLevel(0), np.zeros(0, np.uint8)
                try:
                    self._of_thread.detector = cv2.FaceDetectorYN.create(
                        "onnx", self._model, no_config, (0, 0)
                    )
                finally:
                    _LOG.setLogLevel(level)
        return self._of_thread.detector


def read_yunet(name: str) -> bytes:
    """Return the file that `face_finder` names, once it has been seen to work."""
    path = YUNET_MODEL.downloaded() if name.lower() == YUNET else Path(name)
    require_size(path, _MOST_BYTES)
    model = path.read_bytes()
    require_working(model, path)
    return model


def require_working(model: bytes, path: Path) -> None:
    try:
        YuNet(model)(np.zeros((_LEAST_SIDE, _LEAST_SIDE, 3), np.uint8))
    except cv2.error as error:
        problem = f"is no YuNet that OpenCV can run ({one_line(error)})"
        raise InputError(f"{path}: {problem}. Give `train` a whole one as --set face_finder=FILE") from error


def _doubt(face: Face) -> float:
    """Return the further score that a face needs. The head takes a small hand or blot for a face."""
    side = max(face.box[2:] - face.box[:2])
    return float(np.interp(side, (_SMALLEST_FACE, _SMALL_FACE), (_MOST_DOUBT, 0), left=math.inf))


def _spans(length: int) -> list[tuple[int, int]]:
    """Return the starts and ends of as few overlapping tiles as cover a length."""
    count = max(1, math.ceil((length - _OVERLAP) / (_TILE - _OVERLAP)))
    starts = [(length - _OVERLAP) * number // count for number in range(count + 1)]
    return [(start, following + _OVERLAP) for start, following in pairwise(starts)]
