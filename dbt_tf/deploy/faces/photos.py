"""Photos at a size that MTCNN can take, from a `tf.data` pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, decode, resize
from dbt_tf.data.pipeline.parallel import parallel_map
from dbt_tf.data.pipeline.python_calls import call_reader

# MTCNN's memory grows with the area. Background is cut from the same shrunk copy, so a face too small to be
# found there is as small in a patch.
MAX_SIDE = 640
_CHUNK = 128


@dataclass(frozen=True)
class Photo:
    """A photo, shrunk to at most `MAX_SIDE`, with its index among its sources."""

    index: int
    pixels: NDArray[np.uint8]  # empty if the file could not be decoded
    shrunk_by: float

    def unshrunk(self, points: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return points of the shrunk photo in the coordinates of the original."""
        return (points + 0.5) * self.shrunk_by - 0.5

    def whole(self, sources: Images) -> NDArray[np.uint8]:
        """Return the pixels at their original size."""
        return self.pixels if self.shrunk_by == 1 else sources.decode(self.index)


def read_photos(sources: Images, order: NDArray[np.integer]) -> Iterator[list[Photo]]:
    """Yield the photos at the indices `order`, in chunks. They are decoded in parallel, ahead of MTCNN."""

    def read(index: int) -> tuple[NDArray[np.uint8], np.float64]:
        pixels = decode(sources.read(int(index)))
        if pixels is None:
            return np.zeros((0, 0, 3), np.uint8), np.float64(1)
        factor = max(1.0, max(pixels.shape[:2]) / MAX_SIDE)
        height, width = (max(1, int(side / factor + 1e-6)) for side in pixels.shape[:2])
        return resize(pixels, height, width), np.float64(factor)

    def load(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
        pixels, factor = call_reader(read, [index], [tf.uint8, tf.float64])
        return index, tf.ensure_shape(pixels, [None, None, 3]), tf.shape(pixels), tf.ensure_shape(factor, [])

    photos = parallel_map(tf.data.Dataset.from_tensor_slices(order), load)
    for chunk in photos.padded_batch(_CHUNK).prefetch(1).as_numpy_iterator():
        yield [
            Photo(int(index), pixels[:height, :width], float(factor))
            for index, pixels, (height, width, _), factor in zip(*chunk, strict=True)
        ]
