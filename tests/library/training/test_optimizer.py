import keras
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf.training.optimizer import Momentum, StepDecay, build_optimizer
from dbt_tf.training.recipe import Recipe


def test_steps_equal_tensorflow_1s_momentum_on_a_loss_with_an_l2_term():
    schedule = StepDecay(Recipe(learning_rate=0.5, warmup_steps=2, decay_at=(3, 5)))
    ours, theirs, optimizer = (
        keras.Variable([1.0, -2.0]),
        tf.Variable([1.0, -2.0]),
        Momentum(schedule, 0.9, 0.1),
    )
    reference = tf.compat.v1.train.MomentumOptimizer(rate := tf.Variable(0.0), 0.9)
    for expected_rate in (0.25, 0.5, 0.5, 0.05, 0.05, 0.005):
        rate.assign(expected_rate)
        reference.minimize(
            lambda: tf.reduce_sum(tf.sin(theirs)) + 0.1 * tf.nn.l2_loss(theirs), var_list=[theirs]
        )
        optimizer.apply([tf.cos(ours)], [ours])
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)


def test_two_replicas_with_half_the_gradient_each_make_the_same_steps(two_devices):
    def weights_after_three_steps(strategy):
        with strategy.scope():
            weight, optimizer = keras.Variable([1.0, -2.0]), Momentum(0.5, 0.9, 0.1)
            optimizer.build([weight])

        def update():
            optimizer.apply([tf.cos(weight) / strategy.num_replicas_in_sync], [weight])

        for _ in range(3):
            tf.function(lambda: strategy.run(update))()
        return strategy.experimental_local_results(weight.value)

    (expected,) = weights_after_three_steps(tf.distribute.get_strategy())
    np.testing.assert_allclose(weights_after_three_steps(two_devices), [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize("name", ["nesterov", "adam"])
def test_the_other_optimisers_equal_tensorflow_1s(name):
    recipe = Recipe(optimizer=name, learning_rate=0.2, weight_decay=0.1, warmup="tenth", warmup_steps=2)
    ours, theirs, optimizer = keras.Variable([1.0, -2.0]), tf.Variable([1.0, -2.0]), build_optimizer(recipe)
    rate, v1 = tf.Variable(0.0), tf.compat.v1.train
    reference = (
        v1.AdamOptimizer(rate) if name == "adam" else v1.MomentumOptimizer(rate, 0.9, use_nesterov=True)
    )
    for expected_rate in (0.02, 0.02, 0.2, 0.2):
        rate.assign(expected_rate)
        reference.minimize(
            lambda: tf.reduce_sum(tf.sin(theirs)) + 0.1 * tf.nn.l2_loss(theirs), var_list=[theirs]
        )
        optimizer.apply([tf.cos(ours)], [ours])
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)
