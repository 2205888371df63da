"""Finds faces with MTCNN."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import tensorflow as tf
from mtcnn import MTCNN

# Photos are padded to a multiple of this and batched by shape, so no photo's result depends on its neighbours.
_GRID = 32
_PIXELS_PER_BATCH = 2_000_000


class FaceFinder:
    def __init__(self) -> None:
        self._mtcnn = MTCNN(device="GPU:0" if tf.config.list_logical_devices("GPU") else "CPU:0")

    def __call__(self, photos: list[np.ndarray]) -> list[np.ndarray]:
        """For each RGB photo, its boxes as rows of (left, top, right, bottom). They may reach outside it."""
        by_shape = defaultdict(list)
        for index, photo in enumerate(photos):
            by_shape[tuple(side + -side % _GRID for side in photo.shape[:2])].append(index)
        boxes = {}
        for (height, width), members in by_shape.items():
            rows = max(1, _PIXELS_PER_BATCH // (height * width))
            for start in range(0, len(members), rows):
                batch = members[start : start + rows]
                padded = [_pad(photos[index], height, width) for index in batch]
                found = self._mtcnn.detect_faces(
                    padded, output_type="numpy", box_format="xyxy", fit_to_image=False
                )
                boxes.update({index: found[found[:, 0] == row, 1:5] for row, index in enumerate(batch)})
        return [boxes[index] for index in range(len(photos))]


def _pad(photo: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.pad(photo, [(0, height - photo.shape[0]), (0, width - photo.shape[1]), (0, 0)]).astype(
        np.float32
    )
