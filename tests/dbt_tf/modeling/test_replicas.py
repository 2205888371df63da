"""Two logical devices under MirroredStrategy must make one device's step."""

import numpy as np
import pytest
from networks import assert_same_weights, backbone, cross_entropy, dbt, rows, step

import dbt_tf
from dbt_tf.training.devices import mirrored

pytestmark = pytest.mark.slow


def assert_same_step(strategy, make, *batch, form="label"):
    one = make()
    with strategy.scope():
        two = make()
    expected, logs = step(one, *batch, form=form), step(two, *batch, form=form)
    assert_same_weights(two, one)
    assert logs == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        pytest.param([0, 1, 2, 3, -1, -1, -1, 1], id="uneven"),
        pytest.param([0, 1, 2, -1, -1, -1], id="one replica has only noise, the other none"),
        pytest.param([0, 1, 2, 3], id="no noise"),
        pytest.param([-1, -1, -1, -1], id="only noise"),
        pytest.param([0, -1, 1, 2, 3], id="odd size"),
        pytest.param([2], id="one replica has no rows"),
    ],
)
def test_label_form(two_devices, labels):
    assert_same_step(two_devices, dbt, *rows(labels))


@pytest.mark.parametrize(("labelled", "noise"), [(6, 3), (4, 1), (1, 2)])
def test_mixed_form(two_devices, labelled, noise):
    assert_same_step(two_devices, dbt, *rows([*np.arange(labelled) % 4, *[-1] * noise]), form="mixed")


@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "sum", "mean_with_sample_weight"])
def test_sample_weights(two_devices, reduction):
    weights = np.linspace(0.1, 1, 6, dtype="float32")
    batch = (*rows([0, 1, 2, -1, -1, 3]), weights)
    assert_same_step(two_devices, lambda: dbt(loss=cross_entropy(reduction=reduction)), *batch)


@pytest.mark.parametrize("labels", [[0, -1, 1, 2, -1, -1], [0, 1, 2, -1, -1, -1]])
def test_outlier_exposure(two_devices, labels):
    assert_same_step(two_devices, lambda: dbt(exposure_weight=0.5), *rows(labels))


def test_face_losses_with_a_background_class_and_a_regulariser(two_devices):
    def make():
        network = backbone()
        network.get_layer("third").kernel.regularizer = lambda kernel: 0.1 * (kernel**2)[0, 0, 0, 0]
        return dbt(
            network,
            dbt_tf.losses.CombinedMargin(scale=2),
            classifier=dbt_tf.heads.CosineClassifier(5),
            detection_loss=dbt_tf.losses.Hyperspherical(scale=2),
            background_class=True,
        )

    def with_large_class_weights():
        model = make()
        for kernel in (model.classifier.kernel, model.detector.prototypes.kernel):
            kernel.assign(100 * kernel.numpy())  # gradients of the unit vectors are then of order 1
        return model

    assert_same_step(two_devices, with_large_class_weights, *rows([0, 1, 2, 3, -1, -1, -1, 1]))


def test_a_replica_with_only_noise_keeps_its_ddf_statistics(two_devices):
    x, y = rows([-1, -1, -1, 0, 1, 2])
    one = dbt(backbone(ddf_norm=True))
    with two_devices.scope():
        two = dbt(backbone(ddf_norm=True))
    step(one, x, y)
    step(two, x, y)

    for ours, theirs in zip(two.trainable_weights, one.trainable_weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
    idle, busy = two_devices.experimental_local_results(
        two.backbone.get_layer("late_norm").moving_variance.value
    )
    np.testing.assert_array_equal(idle, 1)
    np.testing.assert_allclose(busy, one.backbone.get_layer("late_norm").moving_variance, atol=1e-5)


def test_one_process_mirrors_one_model_after_another():
    for width in (4, 8):
        assert_same_step(mirrored("CPU", 2), lambda width=width: dbt(head_width=width), *rows([0, -1, 1, -1]))
