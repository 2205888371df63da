"""Draws inputs for reports and for `--draw`, with or without the places at which DBT's head looks."""

import base64
import io

import cv2
import numpy as np
import soundfile
from scipy.special import expit

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips, Sounds
from dbt_tf.data.formats.images import Images, encode, resize
from dbt_tf.data.pipeline.front_ends import HOP, WINDOW, Spectrogram

_SIDE = 112
_SECONDS = 10
_MARK = (213, 94, 0)
_MOST_OPACITY = 0.55
_SAMPLES_IN_A_PLACE = 2 * HOP


def picture_of_spectrogram(spectrogram: np.ndarray, side: int = _SIDE) -> np.ndarray:
    """Return an RGB thumbnail in which loud is dark and the lowest frequency is at the bottom."""
    grey = np.interp(spectrogram[::-1], [-1.5, 3], [255, 0]).astype(np.uint8)
    return resize(grey.repeat(3, axis=2), side * 8 // 7, side)


def picture_of_sound(samples: np.ndarray, side: int = _SIDE) -> np.ndarray:
    front = Spectrogram("one_sided", "log", "whole")
    return picture_of_spectrogram(front(samples, front.moments(Clips([samples]), 0), WINDOW), side)


def with_map(pixels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return an image, tinted by the chance that each of its patches is real."""
    chances = cv2.resize(expit(scores), pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    opacity = _MOST_OPACITY * chances[..., None]
    return (pixels * (1 - opacity) + opacity * np.array(_MARK)).astype(np.uint8)


def with_curve(samples: np.ndarray, scores: np.ndarray, side: int = _SIDE) -> np.ndarray:
    """Return a sound's spectrogram under the chance that each moment is real, from 0 up to 1."""
    pixels = picture_of_sound(samples[: len(scores) * _SAMPLES_IN_A_PLACE], side)  # either may be the longer
    chances = expit(scores[: len(samples) // _SAMPLES_IN_A_PLACE + 1])
    across = np.linspace(0, pixels.shape[1] - 1, len(chances))
    points = np.column_stack([across, side * (0.97 - 0.94 * chances)]).round().astype(np.int32)
    return cv2.polylines(pixels, [points], False, _MARK, max(2, side // 112), cv2.LINE_AA)


def example(
    rows: Images | Sounds, index: int, caption: str, name: str = "", places: np.ndarray | None = None
) -> dict[str, str]:
    """Return one input's `file`, `caption`, JPEG `picture` and any MP3 `sound`, in base 64 for JSON."""
    if isinstance(rows, Images):
        pixels = rows.load([index], _SIDE)[0]
        media = {"picture": encode(pixels if places is None else with_map(pixels, places))}
    else:
        samples, sound = rows.read(index, count=_SECONDS * RATE), io.BytesIO()
        soundfile.write(sound, np.clip(samples / FULL_SCALE, -1, 1), RATE, format="MP3")
        pixels = picture_of_sound(samples) if places is None else with_curve(samples, places)
        media = {"picture": encode(pixels), "sound": sound.getvalue()}
    encoded = {name: base64.b64encode(content).decode() for name, content in media.items()}
    last_names = (name or rows.name(index)).replace("\\", "/").split("/")[-2:]  # as a report is for sharing
    return {"file": "/".join(filter(None, last_names)), "caption": caption, **encoded}
