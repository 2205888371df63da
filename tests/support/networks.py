"""Tiny models and batches for the library's tests."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import dbt_tf

CLASSES = 4
SHAPE = (6, 6, 2)


def backbone(pef_norm=False, ddf_norm=False, classes=CLASSES):
    """Two convolutions in the PEF (split=2), the second inside a residual block. Always the same weights."""
    keras.utils.set_random_seed(1)
    inputs = keras.Input(SHAPE)
    stem = layers.Conv2D(3, 3, padding="same", activation="tanh", name="first")(inputs)
    if pef_norm:
        stem = layers.BatchNormalization(momentum=0.5, name="early_norm")(stem)
    x = layers.Conv2D(3, 3, padding="same", activation="tanh", name="second")(stem)
    x = layers.Conv2D(3, 3, padding="same", name="third")(x)
    if ddf_norm:
        x = layers.BatchNormalization(momentum=0.5, name="late_norm")(x)
    x = layers.Flatten()(layers.Add()([x, stem]))
    return keras.Model(inputs, layers.Dense(classes, name="logits")(x))


def cross_entropy(**options):
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True, **options)


def compiled(model, loss=None, **options):
    """With plain SGD at rate 1, a step changes each weight by minus its gradient."""
    model.compile(
        optimizer=keras.optimizers.SGD(1.0), loss=loss or cross_entropy(), metrics=["accuracy"], **options
    )
    return model


def dbt(network=None, loss=None, **options):
    return compiled(dbt_tf.DBTModel(backbone() if network is None else network, split=2, **options), loss)


def rows(labels):
    """Inputs for `labels`, in which -1 marks noise. Noise is brighter, so that it shows in any statistic."""
    y = np.array(labels)
    x = np.random.default_rng(2).normal(size=(len(y), *SHAPE)) + (y == -1)[:, None, None, None]
    return x.astype("float32"), y


def as_mixed(x, y, *weights):
    """The rows of `rows` as one batch from `mix_noise`."""
    real = y != -1
    labelled = tf.data.Dataset.from_tensor_slices((x[real], y[real], *(w[real] for w in weights)))
    return dbt_tf.mix_noise(labelled.batch(real.sum()), x[~real], ratio=(~real).sum() / real.sum())


def step(model, x, y, *weights, form="label"):
    """Fits one batch. Returns the logs."""
    data = as_mixed(x, y, *weights) if form == "mixed" else tf.data.Dataset.from_tensors((x, y, *weights))
    return {name: values[0] for name, values in model.fit(data, verbose=0).history.items()}


def assert_same_weights(first, second, atol=1e-5):
    for a, b in zip(first.weights, second.weights, strict=True):
        assert np.isfinite(a.numpy()).all(), a.path
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=atol, err_msg=a.path)


@contextmanager
def narrowed():
    """Shrinks the small face and speaker networks, so that their checkpoints fit in a released archive."""
    embedders, classifiers = dbt_tf.backbones._EMBEDDERS, dbt_tf.backbones._CLASSIFIERS
    with (
        mock.patch.dict(embedders, iresnet_small=partial(embedders["iresnet_small"], width=2)),
        mock.patch.dict(classifiers, vggm_small=partial(classifiers["vggm_small"], narrowing=48)),
    ):
        yield
