"""Folders of noise as a plain `tf.data` dataset, for a user's own `fit`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import FULL_SCALE, RATE
from dbt_tf.data.formats.images import resize
from dbt_tf.data.noise.sets import MOST_SCREENED, open_noise
from dbt_tf.data.noise.silence import list_sound_noise
from dbt_tf.data.pipeline.streams import parallel_map
from dbt_tf.data.screening import HASHED_SECONDS, screen_images, screen_sounds
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

Reader = Callable[[int], np.ndarray]


def noise_dataset(
    folders: Sequence[Path], image_size: int | tuple[int, int] | None, seconds: float | None, seed: int
) -> tf.data.Dataset:
    """Return the folders' images or clips as a shuffled dataset. `dbt_tf.read_noise` has the arguments."""
    if not folders:
        raise InputError("read_noise: expected at least one folder")
    if image_size is not None and seconds is None:
        if np.size(image_size) > 2:
            raise InputError(f"image_size: expected a side, or (height, width). Received: {image_size}")
        shape: tuple[int, ...] = (*np.broadcast_to(image_size, 2).tolist(), 3)
    elif seconds is not None and image_size is None:
        shape = (round(seconds * RATE),)
    else:
        raise InputError("read_noise: give `image_size` for images, or `seconds` for sounds")
    if min(shape) < 1:
        raise InputError(f"read_noise: expected a size above 0, not {image_size or seconds or 0}")
    count, read = _clips(folders, *shape) if seconds else _images(folders, *shape[:2])

    def load(index: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(read, [index], tf.float32, stateful=False), shape)

    return parallel_map(tf.data.Dataset.range(count).shuffle(count, seed), load)


def _images(folders: Sequence[Path], height: int, width: int) -> tuple[int, Reader]:
    images = open_noise(*folders).whole
    if len(images) <= MOST_SCREENED:
        images = screen_images(images, height if height == width else None, folders[0]).rows

    def read(index: int) -> np.ndarray:
        pixels = images.load([index], height)[0] if height == width else images.decode(index)
        return resize(pixels, height, width).astype(np.float32)

    return len(images), read


def _clips(folders: Sequence[Path], length: int) -> tuple[int, Reader]:
    """Cut each sound into whole clips. Padding a short one would give the head silence to learn."""
    paths = [(folder / name).as_posix() for folder in folders for name in list_sound_noise(folder)]
    sounds = screen_sounds(Path(), paths, folders[0], seconds=HASHED_SECONDS).rows
    clips = [(row, n * length) for row, total in enumerate(sounds.lengths) for n in range(total // length)]
    if not clips:
        raise InputError(f"{folders[0]}: every sound is shorter than {length / RATE:g} s")
    if short := np.count_nonzero(sounds.lengths < length):
        say(f"{folders[0]}: left out {short:,} sound(s) that are shorter than {length / RATE:g} s")

    def read(index: int) -> np.ndarray:
        samples = sounds.read(*clips[index], length)
        return np.resize(samples / FULL_SCALE, length).astype(np.float32)  # resampling may lose a sample

    return len(clips), read
