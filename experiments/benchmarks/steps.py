"""Training steps on one cached batch."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import dbt_tf
from dbt_tf.backbones.blocks import conv
from dbt_tf.training.devices import gpus, mirrored
from experiments.benchmarks.measuring import Options, Row, interleaved

_CLASSES = 10
# A backbone's target, its batch on a CPU and on a GPU, and its rounds.
_DBT_STEPS = {
    "resnet20": (1.2, 128, 128, 21),
    "resnet110": (1.05, 64, 128, 15),
    "iresnet100": (1.08, 8, 32, 7),
}


def compiled(backbone: str, kind: str, rows: int, **options: Any) -> tuple[keras.Model, tf.data.Dataset]:
    """A model and its one batch, repeated. `kind` is `keras`, or for a `DBTModel`, `baseline` or `dbt`."""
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


def step(backbone: str, kind: str, rows: int, **options: Any) -> Callable[[], float]:
    """The function that `fit` would call for each batch. Reading the loss waits for the device."""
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
    """Our float32 step without XLA, which is what a recipe gets, against PyTorch and the other ways."""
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


def grouped(options: Options) -> Iterator[Row]:
    x = tf.random.normal([options.size(32, 1), 32, 32, 128])

    def forward_and_backward(groups: int) -> Callable[[], object]:
        inputs = keras.Input(x.shape[1:])
        model = keras.Model(inputs, conv(inputs, 128, 3, "conv", groups=groups))

        @tf.function(autograph=False)
        def gradients(x: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.nn.l2_loss(model(x))
            return tape.gradient(loss, [x, *model.trainable_weights])

        return lambda: gradients(x)[1].numpy()

    times = interleaved({"32": forward_and_backward(32), "1": forward_and_backward(1)}, options.size(15, 1))
    yield Row.of_times("A convolution in 32 groups against a dense one", times["32"], times["1"], most=1.5)


def two_gpus(options: Options, kind: str = "GPU") -> Iterator[Row]:
    name, rows = options.size(("iresnet50", 64), ("resnet8", 4))
    work = f"DBT on two GPUs against one, `{name}`, {rows} rows on each"
    if (found := len(tf.config.list_logical_devices(kind))) < 2:
        yield Row.left_out(work, f"{found} GPU(s) found")
        return
    steps = {}
    for count in (1, 2):
        with mirrored(kind, count).scope():
            steps[count] = step(name, "dbt", count * rows, jit_compile=False)
    times = interleaved({"one": lambda: (steps[1](), steps[1]()), "two": steps[2]}, options.size(21, 1))
    yield Row.of_rates(work, 2 * rows, times["two"], times["one"])
