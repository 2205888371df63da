"""Estimates how long a run will take, from a few steps of a model that is then thrown away."""

import time

from dbt_tf.deploy.network import MOST_GATE_ROWS
from dbt_tf.modeling.model import DBTModel
from dbt_tf.training import assembly
from dbt_tf.training.devices import Devices
from dbt_tf.training.step import step_function
from dbt_tf.training.tasks.task import Task

_TIMED_STEPS = 2
_FORWARD_SHARE = 1 / 3  # of a training step's work


def estimate_seconds(task: Task, model: DBTModel, devices: Devices) -> float:
    recipe, counts = task.recipe, task.counts()
    dataset = assembly.replica_batches(task, range(1 + _TIMED_STEPS), devices.replicas)
    batches = iter(devices.strategy.distribute_datasets_from_function(lambda _: dataset))
    step, times = step_function(model, devices.strategy, recipe.accumulate), []
    for _ in range(1 + _TIMED_STEPS):
        began = time.monotonic()
        float(devices.strategy.experimental_local_results(step(batches)["loss"])[0])  # waits for the device
        times.append(time.monotonic() - began)
    scored = sum(len(split.labels) for split in task.scored.values())
    passes = scored * (recipe.steps // recipe.evaluate_every + recipe.fits_probe)
    passes += sum(map(len, task.gate_inputs().values()))
    passes += min(counts["examples"], MOST_GATE_ROWS) + 2 * counts["examples"] * recipe.fits_probe
    # The first step traces the graph, as scoring and saving will again.
    return 2 * times[0] + min(times[1:]) * (recipe.steps + _FORWARD_SHARE * passes / recipe.batch_size)
