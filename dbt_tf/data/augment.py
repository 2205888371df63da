"""Image augmentation as a pure function of a batch and a seed. Noise and labelled rows get the same kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

# Blurring shrinks by a factor up to this, and enlarges again. MS1MV2's margins are enlarged 3 to 9 times.
_MOST_SHRINKING = 4.0


@dataclass(frozen=True)
class Augmentation:
    """The fields are the recipe's settings of the same names."""

    flip: bool = False
    shift: int = 0
    jitter: float = 0.0
    blur: float = 0.0

    def __call__(self, images: Any, seed: Any) -> Any:
        """Takes square uint8 images and a stateless seed; returns float32 on the same scale."""
        seeds = tf.unstack(tf.random.split(seed, 3))
        images = tf.cast(self._move(images, seeds[0]), tf.float32)
        if self.blur:
            images = self._blur(images, seeds[1])
        if self.jitter:
            images = self._jitter(images, seeds[2])
        return images

    def _move(self, images: Any, seed: Any) -> Any:
        """Flips and shifts by whole pixels, repeating the edge, so that nothing is resampled."""
        rows, size = images.shape[:2]
        draws = tf.random.stateless_uniform([3, rows, 1], seed)
        offsets = tf.cast(draws[:2] * (2 * self.shift + 1), tf.int32) - self.shift
        down, across = tf.unstack(tf.clip_by_value(tf.range(size) + offsets, 0, size - 1))
        if self.flip:
            across = tf.where(draws[2] < 0.5, size - 1 - across, across)
        return tf.gather(tf.gather(images, down, axis=1, batch_dims=1), across, axis=2, batch_dims=1)

    def _blur(self, images: Any, seed: Any) -> Any:
        rows, size = images.shape[:2]
        draws = tf.random.stateless_uniform([rows + 1], seed)
        side = tf.cast(size / _MOST_SHRINKING ** draws[0], tf.int32)
        blurred = tf.image.resize(tf.image.resize(images, [side, side], method="area"), [size, size])
        return tf.where(draws[1:, None, None, None] < self.blur, blurred, images)

    def _jitter(self, images: Any, seed: Any) -> Any:
        shape = [3, images.shape[0], 1, 1, 1]
        saturation, contrast, brightness = tf.unstack(
            tf.random.stateless_uniform(shape, seed, 1 - self.jitter, 1 + self.jitter)
        )
        grey = tf.reduce_mean(images, axis=3, keepdims=True)
        mean = tf.reduce_mean(grey, axis=[1, 2], keepdims=True)
        images = grey + saturation * (images - grey)
        return tf.clip_by_value(brightness * (mean + contrast * (images - mean)), 0, 255)
