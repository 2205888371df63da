"""Batch norm in training as one TensorFlow kernel.

Keras spells it out in a dozen passes over the activations, which take a third of a small ResNet's step.
"""

import keras
import tensorflow as tf


def can_fuse(layer: keras.layers.BatchNormalization, inputs: tf.Tensor) -> bool:
    """Return whether `layer` is trainable, has float32 weights and gets channels-last images."""
    gets_images = isinstance(inputs, tf.Tensor) and inputs.shape.rank == 4 and layer.axis in (-1, 3)
    return gets_images and layer.trainable and layer.variable_dtype == "float32"


def fused_batch_norm(layer: keras.layers.BatchNormalization, inputs: tf.Tensor) -> tf.Tensor:
    """Normalise `inputs` and update the moving statistics, as `layer(inputs, training=True)` does."""
    channels = inputs.shape[-1]
    outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=inputs,
        scale=layer.gamma.value if layer.scale else tf.ones(channels),
        offset=layer.beta.value if layer.center else tf.zeros(channels),
        mean=[],
        variance=[],
        epsilon=layer.epsilon,
    )
    # The kernel applies Bessel's correction, and Keras does not.
    variance *= 1 - channels / tf.cast(tf.size(inputs, tf.int64), tf.float32)
    for moving, of_batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving.value * layer.momentum + of_batch * (1 - layer.momentum))
    return outputs
