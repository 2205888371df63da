"""Image augmentation as a pure function of a batch and a seed. Noise and labelled rows get the same kind."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dbt_tf.data.pipeline.shards import WHOLE, Shard

# Blurring shrinks by a factor up to this, and enlarges again. MS1MV2's margins are enlarged 3 to 9 times.
_MOST_SHRINKING = 4.0
# The principal components of ImageNet's colours, each times its eigenvalue, for Krizhevsky's "lighting".
_COLOUR_AXES = (
    (-0.5675 * 0.2175, -0.5808 * 0.2175, -0.5836 * 0.2175),
    (0.7192 * 0.0188, -0.0045 * 0.0188, -0.6948 * 0.0188),
    (0.4009 * 0.0045, -0.8140 * 0.0045, 0.4203 * 0.0045),
)


@dataclass(frozen=True)
class Augmentation:
    """The fields are the recipe's settings of the same names. `fill` is the colour that a shift uncovers.

    A `shard` of a batch gets the changes that its rows would get within the whole.
    """

    flip: bool = False
    shift: int = 0
    jitter: float = 0.0
    blur: float = 0.0
    lighting: float = 0.0
    fill: tuple[float, ...] | None = None
    shard: Shard = WHOLE

    def __call__(self, images: Any, seed: Any) -> Any:
        """Takes square uint8 images and a stateless seed; returns float32 on the same scale.

        Images that are at most flipped stay uint8, which is a quarter as much to copy to a GPU.
        """
        seeds = tf.unstack(tf.random.split(seed, 4))
        images = self._move(images, seeds[0])
        if self.blur or self.jitter or self.lighting:
            images = tf.cast(images, tf.float32)
        if self.blur:
            images = self._blur(images, seeds[1])
        if self.jitter:
            images = self._jitter(images, seeds[2])
        if self.lighting:
            rows, own = self._rows(images)
            amounts = tf.random.stateless_normal([rows, 1, 1, 3], seeds[3], stddev=self.lighting)[own]
            images = tf.clip_by_value(images + 255 * amounts @ tf.constant(_COLOUR_AXES), 0, 255)
        return images

    def _rows(self, images: Any) -> tuple[int, slice]:
        """Those of the whole batch, and which of them `images` are."""
        rows = images.shape[0] * self.shard.hosts
        return rows, self.shard.of(rows)

    def _move(self, images: Any, seed: Any) -> Any:
        """Flips and shifts by whole pixels, so that nothing is resampled. Without `fill`, edges repeat."""
        (rows, own), size = self._rows(images), images.shape[1]
        draws = tf.random.stateless_uniform([3, rows, 1], seed)[:, own]
        if not self.shift:
            return _flipped(images, draws[2, :, 0] < 0.5) if self.flip else images
        places = tf.range(size) + tf.cast(draws[:2] * (2 * self.shift + 1), tf.int32) - self.shift
        nearest = tf.clip_by_value(places, 0, size - 1)
        down, across = tf.unstack(nearest)
        if self.flip:
            across = tf.where(draws[2] < 0.5, size - 1 - across, across)
        moved = tf.gather(tf.gather(images, down, axis=1, batch_dims=1), across, axis=2, batch_dims=1)
        moved = tf.cast(moved, tf.float32)
        if self.fill is None:
            return moved
        inside = tf.equal(places, nearest)
        covered = inside[0, :, :, None, None] & inside[1, :, None, :, None]
        return tf.where(covered, moved, tf.constant(self.fill, tf.float32))

    def _blur(self, images: Any, seed: Any) -> Any:
        (rows, own), size = self._rows(images), images.shape[1]
        draws = tf.random.stateless_uniform([rows + 1], seed)
        side = tf.cast(size / _MOST_SHRINKING ** draws[0], tf.int32)
        blurred = tf.image.resize(tf.image.resize(images, [side, side], method="area"), [size, size])
        return tf.where(draws[1:][own, None, None, None] < self.blur, blurred, images)

    def _jitter(self, images: Any, seed: Any) -> Any:
        rows, own = self._rows(images)
        saturation, contrast, brightness = tf.unstack(
            tf.random.stateless_uniform([3, rows, 1, 1, 1], seed, 1 - self.jitter, 1 + self.jitter)[:, own]
        )
        grey = tf.reduce_mean(images, axis=3, keepdims=True)
        mean = tf.reduce_mean(grey, axis=[1, 2], keepdims=True)
        images = grey + saturation * (images - grey)
        return tf.clip_by_value(brightness * (mean + contrast * (images - mean)), 0, 255)


def _flipped(images: Any, which: Any) -> Any:
    rows = tf.cast(tf.where(which)[:, 0], tf.int32)
    chosen = tf.gather(images, rows)
    # TensorFlow reverses rows of pixels four times faster in three dimensions than in four.
    mirrored = tf.reshape(tf.reverse(tf.reshape(chosen, [-1, *images.shape[2:]]), [1]), tf.shape(chosen))
    return tf.ensure_shape(tf.dynamic_stitch([tf.range(len(images)), rows], [images, mirrored]), images.shape)
