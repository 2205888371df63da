"""The speed and memory of whole runs from files, measured in place of their periodic evaluation."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil
import tensorflow as tf

from dbt_tf.evaluation.statistics import Score
from dbt_tf.faces.task import FaceTask
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training import loop
from dbt_tf.training.devices import Devices
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.task import Task
from experiments import cifar, face_ms1mv2
from experiments.benchmarks import samples
from experiments.benchmarks.measuring import Options, Row, seconds
from experiments.benchmarks.steps import compiled


def run_loop(options: Options) -> Iterator[Row]:
    """Time the run loop against `fit`. Every image is new, so none comes from a cache."""
    name, rows, steps, rounds = options.size(("resnet20", 64, 30, 13), ("resnet8", 4, 3, 1))
    recipe = _in_rounds(replace(cifar.SMALL, backbone=name, batch_size=rows), steps, rounds)
    count = rows * steps * (1 + rounds)
    data = samples.write_classes(options.scratch / "data", count)
    task = ImageTask.open(recipe, data, samples.write_noise(options.scratch / "noise", count // 2, 112))
    fits = {}
    for kind in ("keras", "dbt"):
        model, batches = compiled(name, kind, rows, jit_compile=False, metrics=["accuracy"])
        fits[kind] = partial(model.fit, batches, steps_per_epoch=steps, verbose=0, shuffle=False)

    times: dict[str, list[float]] = {"loop": [], "keras": [], "dbt": []}
    resumed = time.perf_counter()

    def take_turn() -> None:
        nonlocal resumed
        times["loop"].append(time.perf_counter() - resumed)
        for kind, fit in fits.items():
            times[kind].append(seconds(fit))
        resumed = time.perf_counter()

    _run(task, options, take_turn, rounds)
    for kind, peer in (("keras", "stock `fit` without noise"), ("dbt", "`DBTModel.fit`")):
        work = f"A DBT run of `{name}` from files against {peer} on a cached batch"
        yield Row.of_rates(work, rows * steps, times["loop"][1:], times[kind][1:], least=0.95)


def flat_memory(options: Options) -> Iterator[Row]:
    steps, rounds = options.size((200, 10), (2, 1))
    recipe = replace(face_ms1mv2.SMALL, image_size=16, batch_size=8, learning_rate=1e-3)
    data = samples.write_faces(options.scratch / "data", 2000, 16)
    noise = samples.write_noise(options.scratch / "noise", 1000, 16)
    task = FaceTask.open(_in_rounds(recipe, steps, rounds), data, noise)
    used: list[float] = []
    _run(task, options, lambda: used.append(psutil.Process().memory_info().rss / 1e9), rounds)
    work = f"Memory after {steps * (1 + rounds):,} steps against that after {steps}"
    yield Row(work, f"{used[-1]:.3f} GB", f"{used[0]:.3f} GB", [used[-1] / used[0]], most=1.02)


def _in_rounds(recipe: Recipe, steps: int, rounds: int) -> Recipe:
    """Return the recipe with no validation split, and with a log, an evaluation and a save in each round."""
    every = dict.fromkeys(("log_every", "evaluate_every", "checkpoint_every"), steps)
    return recipe.changed({"steps": steps * (2 + rounds), "validation_share": 0.0, **every})


class _Enough(Exception):
    """Ends a run before it scores and saves its model."""


def _run(task: Task, options: Options, between_rounds: Callable[[], None], rounds: int) -> None:
    """Train on one device, as the peers do, for `rounds` rounds after one to warm up."""
    left = iter(range(rounds, -1, -1))

    def evaluate(backbone: object) -> dict[str, Score]:
        between_rounds()
        if not next(left):
            raise _Enough
        return {}

    task.evaluate = evaluate  # type: ignore[method-assign]
    with suppress(_Enough):
        loop.run("benchmark", task, options.scratch / "run", Devices(tf.distribute.get_strategy()))
