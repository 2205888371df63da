import keras
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.optimizer import build_optimizer


def test_steps_equal_tensorflow_1s_momentum_on_a_loss_with_an_l2_term():
    optimizer = build_optimizer(Recipe(learning_rate=0.5, warmup_steps=2, decay_at=(3, 5), weight_decay=0.1))
    ours, theirs = keras.Variable([1.0, -2.0]), tf.Variable([1.0, -2.0])
    reference = tf.compat.v1.train.MomentumOptimizer(rate := tf.Variable(0.0), 0.9)
    for expected_rate in (0.25, 0.5, 0.5, 0.05, 0.05, 0.005):
        rate.assign(expected_rate)
        reference.minimize(
            lambda: tf.reduce_sum(tf.sin(theirs)) + 0.1 * tf.nn.l2_loss(theirs), var_list=[theirs]
        )
        optimizer.apply([tf.cos(ours)], [ours])
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)


def stepped(strategy, recipe, gradient_of, start=(1.0, -2.0), steps=1):
    """Each replica's weights, and the optimiser. `gradient_of` takes the weight and the replica's number."""
    with strategy.scope():
        weight, optimizer = keras.Variable(np.float32(start)), build_optimizer(recipe)
        optimizer.build([weight])

    def update():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        optimizer.apply([gradient_of(weight, replica)], [weight])

    step = tf.function(lambda: strategy.run(update), autograph=False)
    for _ in range(steps):
        step()
    return np.array(strategy.experimental_local_results(weight.value)), optimizer


def test_two_replicas_with_half_the_gradient_each_make_the_same_steps(two_devices):
    recipe = Recipe(learning_rate=0.5, weight_decay=0.1)
    (expected,), _ = stepped(tf.distribute.get_strategy(), recipe, lambda w, _: tf.cos(w), steps=3)
    found, _ = stepped(two_devices, recipe, lambda w, _: tf.cos(w) / 2, steps=3)
    np.testing.assert_allclose(found, [expected] * 2, rtol=1e-6)


def test_the_sum_over_replicas_is_what_is_clipped(two_devices):
    recipe = Recipe(learning_rate=1, weight_decay=0, clip_norm=1)
    found, _ = stepped(two_devices, recipe, lambda _, replica: tf.constant([[3.0, 0], [0, 4]])[replica])
    np.testing.assert_allclose(found, [[1 - 3 / 5, -2 - 4 / 5]] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("second", "weights", "scale"), [(2.0**15, [-1, -4], 2**15), (np.inf, [1, -2], 2**14)]
)
def test_in_float16_an_overflow_on_any_replica_drops_the_gradient(two_devices, second, weights, scale):
    recipe = Recipe(learning_rate=1, weight_decay=0, precision="mixed_float16")
    gradients = tf.constant([[2.0**15] * 2, [2.0**15, second]])
    found, optimizer = stepped(two_devices, recipe, lambda _, replica: gradients[replica])
    np.testing.assert_equal(found, [weights] * 2)
    assert optimizer.readings() == {"learning_rate": 1, "loss_scale": scale, "overflows": scale < 2**15}


def test_the_loss_scale_doubles_after_2000_calm_steps():
    recipe = Recipe(precision="mixed_float16")
    _, optimizer = stepped(tf.distribute.get_strategy(), recipe, lambda w, _: tf.cos(w), steps=2000)
    assert optimizer.readings()["loss_scale"] == 2**16


def test_sampled_rows_are_summed_over_replicas_and_the_others_rest(two_devices):
    def gradient_of(weight, replica):
        return tf.IndexedSlices(tf.ones([2, 1]), tf.stack([0, 1 + replica]), tf.constant([4, 1]))

    recipe = Recipe(learning_rate=1, weight_decay=0.5)
    found, _ = stepped(two_devices, recipe, gradient_of, start=[[4]] * 4)
    np.testing.assert_equal(found[..., 0], [[4 - 2 - 2, 4 - 1 - 2, 4 - 1 - 2, 4]] * 2)


@pytest.mark.parametrize("name", ["momentum", "nesterov", "adam"])
@pytest.mark.parametrize("form", ["decoupled", "constant"])
def test_a_decoupled_decay_is_that_of_keras(name, form):
    recipe = Recipe(optimizer=name, learning_rate=0.2, weight_decay=0.1, decay_at=(2,), decay_form=form)
    ours, theirs, optimizer = (
        keras.Variable([1.0, -2.0]),
        keras.Variable([1.0, -2.0]),
        build_optimizer(recipe),
    )
    sgd = keras.optimizers.SGD(momentum=0.9, nesterov=name == "nesterov")
    reference = keras.optimizers.Adam(epsilon=1e-8) if name == "adam" else sgd
    for rate in (0.2, 0.2, 0.02, 0.02):
        reference.learning_rate, reference.weight_decay = rate, 0.1 if form == "decoupled" else 0.1 / rate
        reference.apply([tf.cos(theirs)], [theirs])
        optimizer.apply([tf.cos(ours)], [ours])
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)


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
