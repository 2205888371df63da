"""What a training step of DBT costs, on one cached batch."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

import dbt_tf
from benchmarks.bench import Bench, Figures
from benchmarks.timing import seconds_in_turns, time_ratio

_CLASSES = 10


@dataclass(frozen=True)
class _Case:
    backbone: str
    batch_on_cpu: int
    batch_on_gpu: int
    rounds: int
    is_for_faces: bool = False


_CASES = [
    _Case("resnet20", batch_on_cpu=128, batch_on_gpu=128, rounds=21),
    _Case("resnet110", batch_on_cpu=64, batch_on_gpu=128, rounds=15),
    _Case("iresnet100", batch_on_cpu=8, batch_on_gpu=32, rounds=7, is_for_faces=True),
]
_QUICK_CASES = [
    _Case("resnet8", batch_on_cpu=2, batch_on_gpu=2, rounds=1),
    _Case("iresnet_small", batch_on_cpu=2, batch_on_gpu=2, rounds=1, is_for_faces=True),
]


def step(bench: Bench) -> Figures:
    for case in _QUICK_CASES if bench.quick else _CASES:
        rows = case.batch_on_gpu if tf.config.list_physical_devices("GPU") else case.batch_on_cpu
        plain = _classifier(case)
        rng = np.random.default_rng(0)
        images, noise = rng.standard_normal((2, rows, *plain.input_shape[1:]), np.float32)
        batch = tf.data.Dataset.from_tensors((images, rng.integers(_CLASSES, size=rows)))
        without_noise = dbt_tf.DBTModel(_classifier(case), detection_loss=None, noise_label=None)
        with_noise = dbt_tf.DBTModel(_classifier(case), split=3)
        steps = {
            "DBT": _training_step(with_noise, dbt_tf.mix_noise(batch, noise, ratio=0.5)),
            "plain Keras": _training_step(plain, batch),
            "ours without noise": _training_step(without_noise, batch),
        }
        seconds = seconds_in_turns(steps, case.rounds)
        for peer in ("plain Keras", "ours without noise"):
            title = f"`{case.backbone}`, batch {rows}: DBT against {peer}"
            yield title, time_ratio(seconds["DBT"], seconds[peer])


def _classifier(case: _Case) -> keras.Model:
    if not case.is_for_faces:
        return dbt_tf.backbones.build(case.backbone, (32, 32, 3), _CLASSES)
    embedder = dbt_tf.backbones.build(case.backbone, (112, 112, 3))
    return keras.Model(embedder.input, keras.layers.Dense(_CLASSES, name="logits")(embedder.output))


def _training_step(model: keras.Model, batch: tf.data.Dataset) -> Callable[[], float]:
    """Return the function that `fit` calls for each batch. Reading the loss waits for the device."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), loss)
    model.optimizer.build(model.trainable_weights)
    model.make_train_function()
    iterator = iter(model.distribute_strategy.experimental_distribute_dataset(batch.cache().repeat()))
    return lambda: float(model.train_function(iterator)["loss"])
