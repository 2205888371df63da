"""How long a run will take, and how much work it is."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import keras

from dbt_tf.gating.linear_heads import costs_by_split
from dbt_tf.gating.scores import MOST_GATE_ROWS
from dbt_tf.modeling.batch import noise_rows
from dbt_tf.modeling.graph import flatten, multiplications
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.split import functional_graph
from dbt_tf.recipes.methods import METHODS
from dbt_tf.training import assembly
from dbt_tf.training.assembly import step_function
from dbt_tf.training.devices import Devices
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.keras_internals import NestedTensors
from dbt_tf.utils.progress import duration, say

_TIMED_STEPS = 2
_FORWARD_SHARE = 1 / 3  # of a training step's work
_OPERATIONS = 2  # in a multiplication with its addition
_PACE_STEPS = slice(10, 50)  # earlier ones trace the graph, and use up the batches that were ready
_MOST_WAITING = 0.2  # of a step's time. Even a batch that is ready takes a moment to hand over


class Pace(Iterator[NestedTensors]):
    """Hands on the batches of some `steps`. After the first few, it says when they will end, and why then."""

    def __init__(self, batches: Iterator[NestedTensors], steps: range) -> None:
        self._batches, self._end, self._timed = batches, steps.stop, steps[_PACE_STEPS]
        self._seconds = self._waited = 0.0

    def __next__(self) -> NestedTensors:
        began = time.monotonic()
        batch = next(self._batches)
        self._waited += time.monotonic() - began
        return batch

    def note(self, step: int, seconds: float) -> None:
        """Record how long a step took, with the wait for its batches."""
        if step < self._timed.start:
            self._waited = 0.0
            return
        self._seconds += seconds
        if step + 1 == self._timed.stop < self._end:
            each, waiting = self._seconds / len(self._timed), self._waited / self._seconds
            left = each * (self._end - self._timed.stop)
            say(
                f"at {each:.3g} s a step, training ends in {duration(left)}, at about "
                f"{datetime.now().astimezone() + timedelta(seconds=left):%Y-%m-%d %H:%M %Z}, plus the time "
                f"to score and save. The limit is the {'input' if waiting > _MOST_WAITING else 'device'}: "
                f"{waiting:.0%} of a step goes on waiting for data"
            )


def first_steps(task: Task, model: DBTModel, devices: Devices, count: int) -> Iterator[tuple[float, float]]:
    """Take some steps as the loop does, and yield each one's loss and seconds."""
    dataset = assembly.replica_batches(task, range(count), devices.replicas)
    batches = iter(devices.strategy.distribute_datasets_from_function(lambda _: dataset))
    step = step_function(model, devices.strategy, task.recipe.accumulate)
    for _ in range(count):
        began = time.monotonic()
        loss = float(devices.strategy.experimental_local_results(step(batches)["loss"])[0])  # which waits
        yield loss, time.monotonic() - began


def operations(task: Task, model: DBTModel) -> float:
    """Return the floating-point operations of all the steps. Only those with kernels are counted."""
    recipe, method, rows = task.recipe, METHODS[task.recipe.method], task.two_rows()

    def work(network: keras.Model) -> int:
        return sum(multiplications(flatten(functional_graph(network)), rows).values())

    whole = work(model.backbone)
    early = whole * costs_by_split(model.backbone, rows)(recipe.split).early
    head = work(model.detector_model()) - early if model.detector else 0
    labelled = whole + head + (model.classifier.count_params() if model.classifier else 0)
    goes_on = method.background_class or method.exposes or recipe.noise_path == "masked"
    noise = noise_rows(recipe.batch_size, recipe.noise_ratio) * (labelled if goes_on else early + head)
    return (
        _OPERATIONS
        / _FORWARD_SHARE
        * recipe.steps
        * (recipe.batch_size * labelled + recipe.uses_noise * noise)
    )


def estimate_seconds(task: Task, model: DBTModel, devices: Devices) -> float:
    """Return how long the run will take, from a few steps. The model must then be thrown away."""
    recipe, counts = task.recipe, task.counts()
    times = [seconds for _, seconds in first_steps(task, model, devices, 1 + _TIMED_STEPS)]
    scored = sum(len(split.labels) for split in task.scored.values())
    passes = scored * (recipe.steps // recipe.evaluate_every + recipe.fits_probe)
    passes += sum(map(len, task.probes.values()))
    passes += min(counts["examples"], MOST_GATE_ROWS) + 2 * counts["examples"] * recipe.fits_probe
    # The first step traces the graph, as scoring and saving will again.
    return 2 * times[0] + min(times[1:]) * (recipe.steps + _FORWARD_SHARE * passes / recipe.batch_size)
