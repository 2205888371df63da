"""Draws thumbnails of inputs for reports."""

import base64

import numpy as np

from dbt_tf.data.formats.audio import RATE, Clips, Sounds
from dbt_tf.data.formats.images import Images, encode, resize
from dbt_tf.data.pipeline.spectrograms import WINDOW, Spectrogram

_SIDE = 112
_SECONDS = 10


def picture_of_spectrogram(spectrogram: np.ndarray) -> np.ndarray:
    """Return an RGB thumbnail in which loud is dark and the lowest frequency is at the bottom."""
    grey = np.interp(spectrogram[::-1], [-1.5, 3], [255, 0]).astype(np.uint8)
    return resize(grey.repeat(3, axis=2), 128, _SIDE)


def picture_of_sound(samples: np.ndarray) -> np.ndarray:
    front = Spectrogram("one_sided", "log", "whole")
    return picture_of_spectrogram(front(samples, front.moments(Clips([samples]), 0), WINDOW))


def example(rows: Images | Sounds, index: int, caption: str) -> dict[str, str]:
    """Return one input's file name, caption and thumbnail (a JPEG in base 64), ready for JSON."""
    if isinstance(rows, Images):
        pixels = rows.load([index], _SIDE)[0]
    else:
        pixels = picture_of_sound(rows.read(index, count=_SECONDS * RATE))
    return {
        "file": rows.name(index),
        "caption": caption,
        "picture": base64.b64encode(encode(pixels)).decode(),
    }
