"""Crops as for ImageNet: a random area for training (Szegedy et al. 2015), and the centre for testing."""

import math

import numpy as np

_MIN_AREA = 0.08
_MAX_ASPECT = 4 / 3
_TRIES = 10
CENTRE_SHARE = 224 / 256


def random_crop(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    full_height, full_width = pixels.shape[:2]
    for _ in range(_TRIES):
        area = full_height * full_width * rng.uniform(_MIN_AREA, 1)
        aspect = _MAX_ASPECT ** rng.uniform(-1, 1)
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= full_height and 0 < width <= full_width:
            top, left = rng.integers([full_height - height + 1, full_width - width + 1])
            return pixels[top : top + height, left : left + width]
    return centre_crop(pixels)  # a very long image


def centre_crop(pixels: np.ndarray) -> np.ndarray:
    side = round(min(pixels.shape[:2]) * CENTRE_SHARE)
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]
