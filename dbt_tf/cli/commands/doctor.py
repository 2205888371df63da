"""Print versions and devices, train one tiny step on each, and say why a GPU may not be seen.

    dbt-tf doctor

The exit status is 1 if a step fails.
"""

import argparse
import sys
from typing import TYPE_CHECKING

from dbt_tf.cli.diagnosis import Host, causes, versions
from dbt_tf.utils.environment import start_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def main(_: argparse.Namespace) -> None:
    for name, version in versions().items():
        print(name, version, flush=True)
    start_tensorflow()
    import tensorflow as tf

    from dbt_tf.training.devices import mirrored

    gpus = tf.config.list_physical_devices("GPU")
    trials = {"CPU": tf.distribute.OneDeviceStrategy("CPU:0")}
    for number, gpu in enumerate(gpus):
        name = tf.config.experimental.get_device_details(gpu).get("device_name", "unnamed")
        trials[f"GPU {number} ({name})"] = tf.distribute.OneDeviceStrategy(f"GPU:{number}")
    if len(gpus) > 1:
        trials["all GPUs together"] = mirrored("GPU", len(gpus))
    print()
    passed = [_try_a_step(name, strategy) for name, strategy in trials.items()]
    if not gpus:
        print("\nTensorFlow sees no GPU.")
    for cause in causes(Host.inspect(tf.test.is_built_with_cuda(), len(gpus))):
        print(f"- {cause}")
    if not all(passed):
        sys.exit(1)


def _try_a_step(name: str, strategy: "tf.distribute.Strategy") -> bool:
    import keras
    import numpy as np
    import tensorflow as tf

    import dbt_tf

    rows = 4 * strategy.num_replicas_in_sync
    images = np.random.default_rng(0).random((rows, 8, 8, 3), np.float32)
    labelled = tf.data.Dataset.from_tensors((images, np.arange(rows) % 2))
    try:
        with strategy.scope():
            model = dbt_tf.DBTModel(dbt_tf.backbones.build("resnet8", (8, 8, 3), classes=2))
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile("sgd", loss, jit_compile=False)
        logs = model.fit(dbt_tf.mix_noise(labelled, images), shuffle=False, verbose=0).history
        problem = "" if np.isfinite(logs["loss"][0]) else f"its loss is {logs['loss'][0]}"
    except tf.errors.OpError as error:
        problem = " ".join(error.message.split())[-300:]
    print(f"{name}: a training step {f'failed: {problem}' if problem else 'worked'}", flush=True)
    return not problem
