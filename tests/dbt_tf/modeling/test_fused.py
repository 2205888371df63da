import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from dbt_tf.modeling.graph import Part, flatten


def twins(frozen_call=False, **options):
    """One network as Keras runs it, and its copy as we do."""
    models = []
    for _ in range(2):
        inputs = keras.Input((3, 3, 4))
        layer = layers.BatchNormalization(momentum=0.5, **options)
        models.append(keras.Model(inputs, layer(inputs, **({"training": False} if frozen_call else {}))))
        layer.set_weights([np.linspace(0.5, 2, len(w)) for w in layer.get_weights()])
    return models[0], Part(flatten(models[1]), "part"), models[1]


def train_once(call, model, x):
    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cast(call(x, training=True), tf.float32)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tape.gradient(loss, [x, *model.trainable_weights])

    kinds = {op.type for op in step.get_concrete_function(x).graph.get_operations()}
    return tf.nest.flatten([step(x), model.get_weights()]), "FusedBatchNormV3" in kinds


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({}, True),
        ({"scale": False}, True),
        ({"center": False, "epsilon": 0.5}, True),
        ({"dtype": "mixed_float16"}, False),  # its input here is float32
        ({"axis": 1}, False),
        ({"trainable": False}, False),
        ({"renorm": True}, False),
    ],
)
@pytest.mark.parametrize("rows", [1, 2])
def test_outputs_gradients_and_moving_statistics_are_those_of_keras(options, fused, rows):
    stock, part, copy = twins(**options)
    x = tf.random.normal([rows, 3, 3, 4], 2, 3)
    expected, _ = train_once(stock, stock, x)
    found, was_fused = train_once(lambda x, training: part([x], training=training), copy, x)
    assert was_fused == fused
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_layer_that_is_called_with_training_false_keeps_its_statistics():
    _, part, copy = twins(frozen_call=True)
    before = copy.get_weights()
    part([tf.random.normal([2, 3, 3, 4])], training=True)
    np.testing.assert_equal(copy.get_weights(), before)


def test_one_value_for_each_channel_has_no_variance():
    inputs = keras.Input((1, 1, 2))
    layer = layers.BatchNormalization(momentum=0.5)
    outputs = Part(flatten(keras.Model(inputs, layer(inputs))), "part")(
        [tf.ones([1, 1, 1, 2])], training=True
    )
    np.testing.assert_allclose(outputs, 0, atol=1e-5)
    np.testing.assert_allclose(layer.moving_variance, 0.5)
