"""Draws thumbnails of inputs for reports."""

import base64
import io

import numpy as np
import soundfile

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips, Sounds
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


def example(rows: Images | Sounds, index: int, caption: str, name: str = "") -> dict[str, str]:
    """Return one input's `file`, `caption`, JPEG `picture` and any MP3 `sound`, in base 64 for JSON."""
    if isinstance(rows, Images):
        media = {"picture": encode(rows.load([index], _SIDE)[0])}
    else:
        samples, sound = rows.read(index, count=_SECONDS * RATE), io.BytesIO()
        soundfile.write(sound, np.clip(samples / FULL_SCALE, -1, 1), RATE, format="MP3")
        media = {"picture": encode(picture_of_sound(samples)), "sound": sound.getvalue()}
    encoded = {name: base64.b64encode(content).decode() for name, content in media.items()}
    last_names = (name or rows.name(index)).replace("\\", "/").split("/")[-2:]  # as a report is for sharing
    return {"file": "/".join(filter(None, last_names)), "caption": caption, **encoded}
