"""Training steps on one cached batch."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import keras
import numpy as np
import tensorflow as tf

import dbt_tf
from dbt_tf.training.devices import gpus
from experiments.benchmarks.measuring import Options, Row, interleaved

_CLASSES = 10
# For each backbone: the highest allowed ratio to plain Keras, the batch on a CPU and on a GPU, the rounds.
_DBT_STEPS = {
    "resnet20": (1.2, 128, 128, 21),
    "resnet110": (1.05, 64, 128, 15),
    "iresnet100": (1.08, 8, 32, 7),
}


def compiled(backbone: str, kind: str, rows: int, **options: object) -> tuple[keras.Model, tf.data.Dataset]:
    """Return a model and one batch, repeated. `kind` is `keras`, or for a `DBTModel`, `baseline` or `dbt`."""
    embeds = dbt_tf.backbones.embeds(backbone)
    shape = (112, 112, 3) if embeds else (32, 32, 3)
    model = dbt_tf.backbones.build(backbone, shape, None if embeds else _CLASSES)
    if embeds:
        model = keras.Model(model.input, keras.layers.Dense(_CLASSES, name="logits")(model.output))
    rng = np.random.default_rng(0)
    labelled, noise = rng.standard_normal((2, rows, *shape), np.float32)
    batches = tf.data.Dataset.from_tensors((labelled, rng.integers(_CLASSES, size=rows)))
    if kind == "baseline":
        model = dbt_tf.DBTModel(model, detection_loss=None, noise_label=None)
    elif kind == "dbt":
        model, batches = dbt_tf.DBTModel(model, split=3), dbt_tf.mix_noise(batches, noise, ratio=0.5)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), loss, **options)
    return model, batches.cache().repeat()


def step(backbone: str, kind: str, rows: int, **options: object) -> Callable[[], float]:
    """Return the function that `fit` calls for each batch. Reading the loss waits for the device."""
    model, batches = compiled(backbone, kind, rows, **options)
    model.optimizer.build(model.trainable_weights)
    model.make_train_function()
    iterator = iter(model.distribute_strategy.experimental_distribute_dataset(batches))
    return lambda: float(model.train_function(iterator)["loss"])


def dbt_step(options: Options) -> Iterator[Row]:
    for name, (most, cpu_rows, gpu_rows, rounds) in options.size(
        _DBT_STEPS, {"iresnet_small": (1.2, 2, 2, 1)}
    ).items():
        rows = gpu_rows if gpus() else cpu_rows
        times = interleaved({kind: step(name, kind, rows) for kind in ("keras", "baseline", "dbt")}, rounds)
        work = f"DBT step, `{name}`, batch {rows}, against"
        yield Row.of_times(f"{work} plain Keras", times["dbt"], times["keras"], most=most)
        yield Row.of_times(f"{work} our step without noise", times["dbt"], times["baseline"])


def training(options: Options) -> Iterator[Row]:
    """Time the default step, in float32 without XLA, against XLA, half precision and PyTorch."""
    name, rows = options.size(("resnet20", 128), ("resnet8", 4))
    steps = {"ours": step(name, "baseline", rows, jit_compile=False)}
    steps["ours with XLA"] = step(name, "baseline", rows, jit_compile=True)
    keras.config.set_dtype_policy(policy := "mixed_float16" if gpus() else "mixed_bfloat16")
    steps[f"ours in `{policy}`"] = step(name, "baseline", rows, jit_compile=False)
    keras.config.set_dtype_policy("float32")
    work, torch = f"Training `{name}` against", "PyTorch in float32, channels last"
    if gpus() or not find_spec("torch"):
        yield Row.left_out(f"{work} {torch}", "it is for CPUs" if gpus() else "pip install torch")
    else:
        from experiments.benchmarks.torch_resnet import torch_step

        steps[torch] = torch_step(options.size(3, 1), rows, _CLASSES)
    ours = (times := interleaved(steps, options.size(11, 1))).pop("ours")
    for peer, taken in times.items():
        yield Row.of_rates(f"{work} {peer}", rows, ours, taken, **({"least": 1} if peer == torch else {}))
