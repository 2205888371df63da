import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from dbt_tf.modeling import fast_layers
from dbt_tf.modeling.graph import Part, flatten
from dbt_tf.modeling.tf_batch_norm import fused_batch_norm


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
        ({"synchronized": True}, False),
        ({"activity_regularizer": "l2"}, False),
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


def test_an_option_that_a_later_keras_adds_is_left_to_keras_unless_it_is_at_its_default(monkeypatch):
    stock = layers.BatchNormalization.__init__

    def with_ghosts(self, ghost_rows=0, **options):
        stock(self, **options)
        self.ghost_rows = ghost_rows

    monkeypatch.setattr(layers.BatchNormalization, "__init__", with_ghosts)
    monkeypatch.setattr(fast_layers, "_unsupported_options", fast_layers._unsupported_options.__wrapped__)
    found = [
        fast_layers.faster_call_of(layers.BatchNormalization(ghost_rows=n), tf.ones([2] * 4)) for n in (0, 8)
    ]
    assert found == [fused_batch_norm, None]


def test_prelu_gives_what_keras_gives_and_keeps_half_as_much_for_its_gradient():
    inputs, x = keras.Input((3, 3, 4)), tf.random.normal([2, 3, 3, 4])
    stock = keras.Model(inputs, layers.PReLU("random_normal", shared_axes=[1, 2])(inputs))
    part = Part(flatten(stock), "part")
    calls = stock, lambda x, training: part([x], training=training)
    for theirs, ours in zip(*(train_once(call, stock, x)[0] for call in calls), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    graphs = [tf.function(call).get_concrete_function(x, training=True).graph for call in calls]
    assert [sum(op.type == "Relu" for op in graph.get_operations()) for graph in graphs] == [2, 1]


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
