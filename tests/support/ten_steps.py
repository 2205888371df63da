"""Trains, evaluates, saves and reloads models on whichever backend Keras has. It never imports TensorFlow."""

import warnings

import keras
import numpy as np
from keras import layers

import dbt_tf

ROWS, STEPS = 4, 10


def images(**options):
    """With batch norm on both sides of a cut through a residual block, PReLU, and both kinds of penalty."""
    inputs = keras.Input((6, 6, 2))
    stem = layers.Conv2D(3, 3, padding="same", kernel_regularizer="l2")(inputs)
    stem = layers.PReLU(shared_axes=[1, 2])(layers.BatchNormalization(momentum=0.5)(stem))
    x = layers.Conv2D(3, 3, padding="same", activation="tanh", activity_regularizer="l2")(stem)
    x = layers.BatchNormalization(momentum=0.5)(layers.Conv2D(3, 3, padding="same")(x))
    return dbt_tf.DBTModel(keras.Model(inputs, layers.Dense(5)(layers.Flatten()(x + stem))), 2, **options)


def tokens(**options):
    """Its mask must cross the cut."""
    stack = [layers.Embedding(9, 4, mask_zero=True), layers.GlobalAveragePooling1D(), layers.Dense(5)]
    return dbt_tf.DBTModel(keras.Sequential([keras.Input((6,), dtype="int32"), *stack]), 1, **options)


def cases():
    """Each is a model, its class loss and its inputs."""
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=(2, ROWS * STEPS, 6, 6, 2)).astype("float32")
    words = (rng.integers(1, 9, (2, ROWS * STEPS, 6)) * [1, 1, 1, 1, 0, 0]).astype("int32")
    logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    on_sphere = {"classifier": dbt_tf.heads.CosineClassifier(5), "background_class": True}
    return {
        "plain": (images(classification_weight=0.5), logits, pixels),
        "face": (
            images(detection_loss=dbt_tf.losses.Hyperspherical(4), **on_sphere),
            dbt_tf.losses.CombinedMargin(4),
            pixels,
        ),
        "exposed": (tokens(exposure_weight=0.5, noise_path="separate"), logits, words),
    }


def results(folder, mixed):
    """Arrays by name. `mixed` makes the batches from inputs, labels, sample weights and noise."""
    found = {}
    for name, (model, loss, (x, noise)) in cases().items():
        rng = np.random.default_rng(1)
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 0.4, weight.shape))
        y, weights = rng.integers(4, size=len(x)), rng.uniform(0.5, 2, len(x)).astype("float32")
        model.compile(keras.optimizers.SGD(0.01, momentum=0.9), loss, metrics=["accuracy"])
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "This epoch held no noise")
            data = mixed(x, y, weights, noise)
            logs = model.fit(data, steps_per_epoch=STEPS, shuffle=False, verbose=0).history
        model.save(folder / f"{name}.keras")
        loaded = keras.saving.load_model(folder / f"{name}.keras")
        arrays = logs | {f"weight {n}": x for n, x in enumerate(loaded.get_weights())}
        arrays["evaluated"] = loaded.evaluate(x, y, batch_size=len(x), verbose=0)
        arrays["detected"] = keras.ops.convert_to_numpy(loaded.detector_model()(noise))
        found |= {f"{name}: {key}": np.asarray(values) for key, values in arrays.items()}
    return found


def with_mix_noise(x, y, weights, noise):
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices
    return dbt_tf.mix_noise(rows((x, y, weights)).batch(ROWS, drop_remainder=True), rows(noise))


def with_numpy(x, y, weights, noise):
    for step in range(STEPS):
        rows, half = slice(step * ROWS, (step + 1) * ROWS), slice(step * ROWS // 2, (step + 1) * ROWS // 2)
        yield {"labelled": x[rows], "noise": noise[half]}, y[rows], weights[rows]
