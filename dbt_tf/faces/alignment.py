"""Aligns faces by warping five landmarks onto ArcFace's 112x112 template."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from dbt_tf.data.formats.images import Computed, Subset, resize
from dbt_tf.utils.fingerprints import digest

if TYPE_CHECKING:
    import numpy as np


SIDE = 112
# The eyes, the nose and the corners of the mouth, each pair from left to right in the image.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def similarity(landmarks: np.ndarray) -> np.ndarray:
    """Return the 2x3 similarity transform that best takes five (x, y) points to the template."""
    # With points as complex numbers, a rotation and a scaling are one factor, found by least squares.
    source, target = landmarks @ [1, 1j], TEMPLATE @ [1, 1j]
    centred = source - source.mean()
    factor = np.vdot(centred, target - target.mean()) / np.vdot(centred, centred)
    shift = target.mean() - factor * source.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def warp(pixels: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(pixels, similarity(landmarks), (SIDE, SIDE))


def smooth_warp(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the aligned face without aliasing: one over twice the template's size is shrunk first."""
    scale = float(np.linalg.norm(similarity(points)[:, 0]))
    if scale >= 0.5:  # below this, a bilinear warp skips pixels
        return warp(pixels, points)
    height, width = (max(1, round(length * scale)) for length in pixels.shape[:2])
    factors = np.divide([width, height], pixels.shape[1::-1])
    return warp(resize(pixels, height, width), (points + 0.5) * factors - 0.5)


@dataclass(frozen=True)
class Warped(Computed, Subset):
    """Images that are aligned as they are read."""

    landmarks: np.ndarray

    def decode(self, index: int) -> np.ndarray:
        return warp(self.whole.decode(self.indices[index]), self.landmarks[index])

    def fingerprint(self) -> str:
        return digest(super().fingerprint(), self.landmarks.astype("<f4"))


def is_crop(pixels: np.ndarray, crop_sides: Collection[int]) -> bool:
    """Return whether an image has the size of an aligned face."""
    return pixels.shape[0] == pixels.shape[1] and pixels.shape[0] in crop_sides
