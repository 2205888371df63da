"""Crops and augments images, as a pure function of a batch and a seed. Noise is treated alike."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import tensorflow as tf

from dbt_tf.data.pipeline.python_calls import call_reader
from dbt_tf.data.pipeline.shards import WHOLE, Shard

# Blurring shrinks by a factor up to this, and enlarges again. MS1MV2's margins are enlarged 3 to 9 times.
_MAX_SHRINKING = 4.0
# The principal components of ImageNet's colours, each times its eigenvalue, for Krizhevsky's "lighting".
_COLOUR_AXES = (
    (-0.5675 * 0.2175, -0.5808 * 0.2175, -0.5836 * 0.2175),
    (0.7192 * 0.0188, -0.0045 * 0.0188, -0.6948 * 0.0188),
    (0.4009 * 0.0045, -0.8140 * 0.0045, 0.4203 * 0.0045),
)

_MIN_AREA = 0.08
_MAX_ASPECT = 4 / 3
_TRIES = 10
CENTRE_SHARE = 224 / 256


@dataclass(frozen=True)
class Augmentation:
    """Flips, shifts, blurs and recolours a batch, by the recipe's settings of the same names.

    `fill` is the colour that a shift uncovers. A `shard` of a batch gets the changes that its rows would get
    within the whole batch.
    """

    flip: bool = False
    shift: int = 0
    jitter: float = 0.0
    blur: float = 0.0
    lighting: float = 0.0
    fill: tuple[float, ...] | None = None
    shard: Shard = WHOLE

    def __call__(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Return the square uint8 `images` augmented, as float32 on the same scale. `seed` is stateless.

        Images that are at most flipped and recoloured stay uint8, a quarter as much to copy to a GPU.
        """
        seeds = tf.unstack(tf.random.split(seed, 4))
        images = self._flip_and_shift(images, seeds[0])
        if self.blur:
            images = self._blur(tf.cast(images, tf.float32), seeds[1])
        if self.jitter or self.lighting:
            rows, own = self._global_batch(images)
            factors = tf.random.stateless_uniform([3, rows], seeds[2], 1 - self.jitter, 1 + self.jitter)
            amounts = tf.random.stateless_normal([rows, 3], seeds[3], stddev=self.lighting)
            recoloured = call_reader(_recoloured, [images, factors[:, own], amounts[own]], images.dtype)
            images = tf.ensure_shape(recoloured, images.shape)
        return images

    def _global_batch(self, images: tf.Tensor) -> tuple[int, slice]:
        """Return the size of the batch over all hosts, and the slice of it that `images` are."""
        rows = images.shape[0] * self.shard.hosts
        return rows, self.shard.of(rows)

    def _flip_and_shift(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Flip and shift by whole pixels, so that nothing is resampled. Without `fill`, edges repeat."""
        rows, own = self._global_batch(images)
        size = images.shape[1]
        draws = tf.random.stateless_uniform([3, rows, 1], seed)[:, own]  # shift down, shift across, flip
        if not self.shift:
            return _flipped(images, draws[2, :, 0] < 0.5) if self.flip else images
        coordinates = tf.range(size) + tf.cast(draws[:2] * (2 * self.shift + 1), tf.int32) - self.shift
        nearest = tf.clip_by_value(coordinates, 0, size - 1)
        down, across = tf.unstack(nearest)
        if self.flip:
            across = tf.where(draws[2] < 0.5, size - 1 - across, across)
        moved = tf.gather(tf.gather(images, down, axis=1, batch_dims=1), across, axis=2, batch_dims=1)
        moved = tf.cast(moved, tf.float32)
        if self.fill is None:
            return moved
        inside = tf.equal(coordinates, nearest)
        covered = inside[0, :, :, None, None] & inside[1, :, None, :, None]
        return tf.where(covered, moved, tf.constant(self.fill, tf.float32))

    def _blur(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        rows, own = self._global_batch(images)
        size = images.shape[1]
        draws = tf.random.stateless_uniform([rows + 1], seed)  # the batch's strength, then one per row
        side = tf.cast(size / _MAX_SHRINKING ** draws[0], tf.int32)
        blurred = tf.image.resize(tf.image.resize(images, [side, side], method="area"), [size, size])
        return tf.where(draws[1:][own, None, None, None] < self.blur, blurred, images)


def _recoloured(images: np.ndarray, factors: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Change each image's saturation, contrast, brightness and lighting. Together they are one affine map."""
    found, eye = np.empty_like(images), np.eye(3)
    for image, out, saturation, contrast, brightness, amount in zip(
        images, found, *factors, amounts, strict=True
    ):
        matrix = brightness * contrast * (saturation * eye + (1 - saturation) / 3)
        offset = brightness * (1 - contrast) * np.mean(cv2.mean(image)[:3]) + 255 * amount @ _COLOUR_AXES
        cv2.transform(image, np.column_stack([matrix, offset]), out)
    return found if found.dtype == np.uint8 else found.clip(0, 255, out=found)


def _flipped(images: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    rows = tf.cast(tf.where(mask)[:, 0], tf.int32)
    chosen = tf.gather(images, rows)
    # TensorFlow reverses rows of pixels four times faster in three dimensions than in four.
    mirrored = tf.reshape(tf.reverse(tf.reshape(chosen, [-1, *images.shape[2:]]), [1]), tf.shape(chosen))
    return tf.ensure_shape(tf.dynamic_stitch([tf.range(len(images)), rows], [images, mirrored]), images.shape)


def random_crop(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random area, as for training on ImageNet (Szegedy et al. 2015)."""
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
