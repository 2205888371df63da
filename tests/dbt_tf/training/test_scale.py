"""Ways to train a larger run must make the steps of the plain one."""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from made_up import TINY, write_speakers
from tasks import task_of

from dbt_tf.cli.startup import user_errors
from dbt_tf.data.pipeline.shards import Shard
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.training import assembly, loop
from dbt_tf.training.assembly import step_function
from dbt_tf.training.devices import Devices
from dbt_tf.utils.errors import InputError

NO_BATCH_NORM = {"backbone": "sphere_small", "split": 2}


@pytest.fixture(scope="module")
def task(faces, noise):
    return lambda **changes: task_of(
        replace(TINY, dropout=0.0, validation_share=0.0, **changes), faces, noise
    )


def changes_in(task, steps=2, strategy=None):
    """How far each trainable weight moves."""
    strategy = strategy or tf.distribute.get_strategy()
    with strategy.scope():
        model = assembly.build_model(task)
    before = [weight.numpy() for weight in model.trainable_weights]
    dataset = assembly.replica_batches(task, range(steps), strategy.num_replicas_in_sync)
    batches = iter(strategy.distribute_datasets_from_function(lambda _: dataset))
    step = step_function(model, strategy, task.recipe.accumulate)
    for _ in range(steps):
        step(batches)
    return {
        weight.path: weight.numpy() - old for weight, old in zip(model.trainable_weights, before, strict=True)
    }


def gap(first, second):
    first, second = (np.concatenate([x.ravel() for x in changes.values()]) for changes in (first, second))
    return np.linalg.norm(first - second) / np.linalg.norm(first)


@pytest.mark.slow
@pytest.mark.parametrize("class_sample", [1.0, 0.5])
def test_accumulation_on_two_devices_makes_the_steps_of_the_whole_batch(task, two_devices, class_sample):
    options = {**NO_BATCH_NORM, "class_sample": class_sample, "clip_norm": 1.0}
    whole = changes_in(task(**options))
    assert gap(whole, changes_in(task(**options, accumulate=2), strategy=two_devices)) < 1e-3


@pytest.mark.slow
def test_synchronised_batch_norm_makes_two_devices_one(task, two_devices):
    def backbone(*_):
        stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Flatten(), layers.Dense(16)]
        return keras.Sequential([keras.Input((16, 16, 3)), *stack])

    def tiny(**changes):
        (made := task(split=1, **changes))._with_scaling = backbone
        return made

    one = changes_in(tiny(), steps=1)
    assert gap(one, changes_in(tiny(sync_batch_norm=True), 1, two_devices)) < 1e-2
    assert gap(one, changes_in(tiny(), 1, two_devices)) > 0.05


@pytest.mark.parametrize(("precision", "most"), [("mixed_float16", 0.05), ("mixed_bfloat16", 0.2)])
def test_half_precision_makes_nearly_the_same_step_with_the_margin_losses(task, monkeypatch, precision, most):
    monkeypatch.setattr("dbt_tf.training.gradients._FIRST_SCALE", 4.0)
    exact = changes_in(task(**NO_BATCH_NORM), steps=1)
    assert 0 < gap(exact, changes_in(task(**NO_BATCH_NORM, precision=precision), steps=1)) < most


@pytest.mark.exhaustive
def test_a_float16_run_resumes_its_loss_scale_and_ships_in_float32(task, tmp_path, monkeypatch):
    monkeypatch.setattr("dbt_tf.training.gradients._FIRST_SCALE", 2.0**30)  # sure to overflow
    options = {"precision": "mixed_float16", "method": "dbt+background-class", "class_sample": 0.5}
    options |= NO_BATCH_NORM
    loop.run("half", task(**options, steps=2), tmp_path)
    trained = loop.run("half", task(**options), tmp_path)
    scale, overflows = (
        dict(trained.report_data.curves[f"train/{name}"]) for name in ("loss_scale", "overflows")
    )
    assert (scale[4], overflows[4]) == (2**26, 4)
    for name in ("inference.keras", "detector.keras"):
        assert "float16" not in json.dumps(keras.saving.load_model(tmp_path / name).get_config())


def test_a_step_trains_the_classes_of_its_rows_and_a_sample_of_the_others(task):
    sampling = task(method="baseline", class_sample=0.5)
    ((_, labels),) = sampling.labelled_batches(range(1)).as_numpy_iterator()
    ((_, places), sample), (_, later) = assembly.replica_batches(sampling, range(2), 1).as_numpy_iterator()
    assert sample[places].tolist() == labels.tolist()
    assert len(set(sample)) == 12
    assert set(sample) != set(later)
    (kernel,) = (x for x in changes_in(sampling, steps=1).values() if x.shape == (24, 16))
    assert np.flatnonzero(kernel.any(axis=1)).tolist() == sample.tolist()


def test_a_sample_of_all_classes_makes_the_plain_steps(task):
    options = {**NO_BATCH_NORM, "method": "background-class"}
    assert gap(changes_in(task(**options)), changes_in(task(**options, class_sample=0.999))) < 1e-4


def test_two_hosts_read_the_halves_of_one_batch_and_no_more(task, tmp_path, monkeypatch):
    images = task(shift=2, jitter=0.3, blur=0.5, lighting=0.1)
    sounds = task_of(SpeakerRecipe(batch_size=4, frames=65), write_speakers(tmp_path))
    for each in (images, sounds):
        whole = list(assembly.replica_batches(each, range(5, 6), 2).as_numpy_iterator())
        halves = [
            next(assembly.replica_batches(each, range(5, 6), 2, Shard(n, 2)).as_numpy_iterator())
            for n in (0, 1)
        ]
        np.testing.assert_equal(halves, whole)
    read, pack = [], images.data.train.rows
    monkeypatch.setattr(pack, "read", lambda index, real=pack.read: read.append(index) or real(index))
    batches = images.labelled_batches(range(200_000, 200_001), Shard(1, 2))
    read.clear()  # of the look at the first record's format
    list(batches)
    assert len(read) == 4


def test_running_out_of_memory_is_one_line_with_advice():
    with (
        pytest.raises(InputError, match=r"^out of memory \(.*OOM.*accumulate=4.*$"),
        Devices.local().failures(),
    ):
        tf.ones([2**24, 2**24])
    with pytest.raises(InputError, match=r"accumulate.*precision"), Devices.local().failures():
        raise tf.errors.InternalError(None, None, "Failed copying input: Dst tensor is not initialized.")
    with pytest.raises(tf.errors.InternalError), Devices.local().failures():
        raise tf.errors.InternalError(None, None, "a bug")


def test_any_other_command_out_of_memory_ends_with_one_line(capsys):
    with pytest.raises(SystemExit, match="2"), user_errors():
        tf.ones([2**24, 2**24])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory (OOM when allocating")
