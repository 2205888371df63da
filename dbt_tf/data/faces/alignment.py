"""The five-point warp to ArcFace's 112x112 template."""

from dataclasses import dataclass

import cv2
import numpy as np

from dbt_tf.data.formats.images import Computed, Images, Subset, resize
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

SIDE = 112
# The eyes, the nose and the corners of the mouth, each pair from left to right in the image.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def similarity(landmarks: np.ndarray) -> np.ndarray:
    """The 2x3 matrix of the rotation, scale and shift that best take five (x, y) points to the template."""
    source, target = landmarks @ [1, 1j], TEMPLATE @ [1, 1j]
    centred = source - source.mean()
    turn = np.vdot(centred, target - target.mean()) / np.vdot(centred, centred)
    shift = target.mean() - turn * source.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def warp(pixels: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(pixels, similarity(landmarks), (SIDE, SIDE))


def smooth_warp(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A bilinear warp skips pixels below half size, so a large face is averaged down first."""
    if (scale := float(np.linalg.norm(similarity(points)[:, 0]))) >= 0.5:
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


def check_aligned(faces: Images) -> None:
    """Raw photos would get a poor score and no error. The first image's size gives them away."""
    height, width, _ = faces.decode(0).shape
    found = f"{faces.name(0)}: is {width}x{height}, not an aligned {SIDE}x{SIDE} crop"
    if height != width:
        raise InputError(f"{found}. Make crops with python -m data_prep.align")
    if height != SIDE:
        say(f"warning: {found}. If these are raw photos, make crops with python -m data_prep.align")
