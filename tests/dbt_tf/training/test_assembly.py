"""With one seed, the methods must differ in nothing but the method."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from made_up import TINY
from tasks import task_of

from dbt_tf.recipes.methods import METHODS
from dbt_tf.training import assembly
from dbt_tf.utils.errors import InputError


@pytest.fixture(scope="module")
def task(faces, noise):
    return lambda **changes: task_of(replace(TINY, **changes), faces, noise)


def start_of(task):
    model = assembly.build_model(task)
    batches = assembly.replica_batches(task, range(9), replicas=1).as_numpy_iterator()
    return {
        "backbone": [variable.numpy() for variable in model.backbone.variables],  # with dropout's seed
        "classes": model.classifier.kernel.numpy()[: task.classes],
        "batches": [(x["labelled"] if isinstance(x, dict) else x, y) for x, y in batches],
    }


def test_methods_share_weights_batches_and_augmentation_and_seeds_do_not(task):
    first, *others = (start_of(task(method=method, seed=3)) for method in METHODS)
    np.testing.assert_equal(others, [first] * 5)
    another = start_of(task(seed=4))
    assert not np.array_equal(another["backbone"][0], first["backbone"][0])
    assert not np.array_equal(another["batches"][0][1], first["batches"][0][1])


@pytest.mark.parametrize(
    ("method", "detector", "classes", "noise_rows"),
    [
        ("baseline", False, 14, 0),
        ("dbt", True, 14, 4),
        ("background-class", False, 15, 4),
        ("dbt+background-class", True, 15, 4),
        ("outlier-exposure", False, 14, 4),
        ("detection-off", False, 14, 4),
    ],
)
def test_what_each_method_is_made_of(task, method, detector, classes, noise_rows):
    model = assembly.build_model(task(method=method))
    x, _ = assembly.replica_batches(task(method=method), range(1), replicas=1).element_spec
    assert (model.detector is not None, model.classifier.classes) == (detector, classes)
    assert (x["noise"].shape[0] if isinstance(x, dict) else 0) == noise_rows
    assert model.exposure_weight == (0.5 if method == "outlier-exposure" else 0)


def test_two_replicas_get_the_halves_of_one_devices_batch(task):
    whole, halves = (list(assembly.replica_batches(task(), range(3), n).as_numpy_iterator()) for n in (1, 2))
    joined = [tf.nest.map_structure(lambda *x: np.concatenate(x), *halves[n : n + 2]) for n in (0, 2, 4)]
    np.testing.assert_equal(joined, whole)


def test_averaging_the_class_loss_over_all_rows_scales_it_by_the_labelled_share(task):
    assert assembly.build_model(task(class_loss_over="all")).classification_weight == pytest.approx(8 / 12)


@pytest.mark.parametrize("changes", [{"batch_size": 9}, {"noise_ratio": 0.4}])
def test_rows_must_divide_among_devices(task, changes):
    with pytest.raises(InputError, match=f"{next(iter(changes))}=.*among 2 devices"):
        assembly.check_divisible(task(**changes), 2)


def test_the_batches_do_without_the_autotuner_whose_sleep_would_delay_their_end(task):
    batches = assembly.replica_batches(task(), range(1), replicas=2)
    assert batches.options().autotune.enabled is False
