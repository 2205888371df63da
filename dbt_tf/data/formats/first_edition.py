"""What the first release could read, and what it made of a sound. See `utils.editions`."""

from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, resampled
from dbt_tf.data.formats.image_files import OPENCV_FORMATS
from dbt_tf.data.formats.sound_files import UNKNOWN_LENGTH
from dbt_tf.data.names import IMAGE, kind_of

_ENDINGS = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp", ".flac", ".wav")
_ONLY_LABELLED = (".jfif", ".mp3", ".ogg")


def finds(root: Path, path: str, kind: str) -> bool:
    """In a folder of noise, of photos or of an experiment's data."""
    return kind_of(path) == kind and lists(path, labelled=False) and reads(root / path)


def lists(path: str, labelled: bool = True) -> bool:
    return path.lower().endswith(_ENDINGS + _ONLY_LABELLED * labelled) and "/." not in f"/{path}"


def reads(path: Path) -> bool:
    try:
        if kind_of(path.name) != IMAGE:
            return soundfile.info(path).frames != UNKNOWN_LENGTH
        with Image.open(path, formats=OPENCV_FORMATS) as image:
            return image.format != "TIFF" or image.mode not in ("F", "I")
    except (OSError, ValueError, Image.DecompressionBombError, soundfile.SoundFileError):
        return False


def samples(path: Path) -> np.ndarray:
    """Their hash decided the split."""
    with soundfile.SoundFile(path) as file:
        file.seek(0)
        return resampled(file.read(-1, "float32", True).mean(axis=1) * FULL_SCALE, file.samplerate, RATE)
