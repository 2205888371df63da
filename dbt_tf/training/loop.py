"""The one run loop. Experiments differ in their task and recipe, never in a trainer of their own."""

import time
from contextlib import nullcontext
from pathlib import Path

from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.evaluation.statistics import Score
from dbt_tf.modeling.model import DBTModel
from dbt_tf.runs import checkpoints
from dbt_tf.runs.finished import Run
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import assembly
from dbt_tf.training.devices import Devices
from dbt_tf.training.finishing import finish
from dbt_tf.training.health import collapse_warnings, require_finite
from dbt_tf.training.log import Log
from dbt_tf.training.probe import Probe
from dbt_tf.training.step import step_function
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import locked
from dbt_tf.utils.interruption import Interrupted, StopRequest, on_signals
from dbt_tf.utils.progress import Pace, say


def prepare(task: Task, out: Path | None, devices: Devices) -> DBTModel:
    """Makes every check that needs no training, and builds the model. Writes nothing."""
    devices.require_same("settings", task.recipe, "Give each the same command")
    devices.require_same("data", task.fingerprints, "Give each the same --data and --noise")
    if out is not None:
        _check_folder(task, RunFolder(out))
    if task.recipe.fits_probe and devices.shard.hosts > 1:
        raise InputError("TF_CONFIG: names several hosts, but a probe is fitted on one")
    assembly.check_divisible(task, devices.replicas)
    with devices.strategy.scope():
        return assembly.build_model(task)


def run(title: str, task: Task, out: Path, devices: Devices | None = None) -> Run | None:
    """Trains from the newest checkpoint in `out`, or from the start, then scores and saves the model.

    Of several hosts, only the chief scores and writes, and the others get None.
    """
    folder, devices = RunFolder(out), devices or Devices.local()
    with devices.failures():
        model = prepare(task, out, devices)
    with locked(out) if devices.is_chief else nullcontext(), devices.failures(), reader_errors():
        log = _begin(title, task, model, devices, folder)
        probe = Probe(task, model, folder) if task.recipe.fits_probe else None
        if probe and not log.progress.curves:
            _fit_probe(task, probe, model, folder, log)
        _train(task, model, devices, folder, log)
        if devices.is_chief:
            finish(task, model, folder, log, probe if task.recipe.frozen else None)
        devices.from_each_host(0)  # a host that left early would look dead to the chief
    return Run(out) if devices.is_chief else None


def _check_folder(task: Task, folder: RunFolder) -> None:
    folder.check_recipe(task.recipe)
    folder.check_data(task.fingerprints, task.counts())


def _begin(title: str, task: Task, model: DBTModel, devices: Devices, folder: RunFolder) -> Log:
    recipe = task.recipe
    _check_folder(task, folder)  # again, as another process may have used it until it was locked
    progress = checkpoints.restore(folder.checkpoints, model)
    devices.require_same("checkpoints", (progress.step, progress.seconds), "They must share one --out folder")
    if progress.step > recipe.steps:
        raise InputError(
            f"steps={recipe.steps}: the run in {folder.path} has already made {progress.step} steps"
        )
    if devices.is_chief:
        checkpoints.tidy(folder.checkpoints, progress.step)
        data = {
            "layout": task.data.layout,
            "fingerprints": task.fingerprints,
            "class_names": task.data.class_names,
        }
        folder.start(recipe, {"experiment": title, **task.counts(), **data})

    say(f"{title}: {recipe.method}, {recipe.backbone}, seed {recipe.seed}, on {devices}")
    say(", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in task.counts().items()))
    if progress.step:
        say(f"resuming after step {progress.step:,}")
    return Log(folder.tensorboard if devices.is_chief else None, progress)


def _fit_probe(task: Task, probe: Probe, model: DBTModel, folder: RunFolder, log: Log) -> None:
    began = time.monotonic()
    log.add({f"train/{name}": value for name, value in probe.fit().items()})
    log.progress.seconds += time.monotonic() - began
    if not task.recipe.frozen:
        say("with the backbone still frozen:")
        _log_scores(
            task.scores({name: probe(split.rows)["outputs"] for name, split in task.scored.items()}), log
        )
    checkpoints.save(folder.checkpoints, model, log.progress)


def _train(task: Task, model: DBTModel, devices: Devices, folder: RunFolder, log: Log) -> None:
    recipe, progress, strategy = task.recipe, log.progress, devices.strategy
    steps = range(progress.step, recipe.steps)
    if not steps:
        return
    dataset = assembly.replica_batches(task, steps, devices.replicas, devices.shard)
    batches = iter(strategy.distribute_datasets_from_function(lambda _: dataset))
    train_step = step_function(model, strategy, recipe.accumulate)

    def due(interval: int) -> bool:
        return progress.step % interval == 0 or progress.step == recipe.steps

    pace, stop = None, StopRequest()
    with on_signals(stop.note):
        for _ in steps:
            began = time.monotonic()
            logs = train_step(batches)
            progress.step += 1
            values = {name: float(strategy.experimental_local_results(x)[0]) for name, x in logs.items()}
            progress.seconds += time.monotonic() - began
            require_finite(values["loss"], progress.step)

            if log_due := pace is None or due(recipe.log_every):
                model.reset_metrics()
                log.add({f"train/{name}": x for name, x in (values | model.optimizer.readings()).items()})
            if pace is None or pace.line_due(seconds=0 if log_due else 60):
                say(_progress_line(task, progress.step, values, pace))
                pace = pace or Pace(progress.step)  # from the end of the first step, which also traces
            if devices.is_chief and due(recipe.evaluate_every) and progress.step < recipe.steps:
                stop.unless_made(lambda: _evaluate(task, model, log))
            signal = max(devices.from_each_host(stop.number))
            if devices.is_chief and (signal or due(recipe.checkpoint_every)):
                checkpoints.save(folder.checkpoints, model, progress)
            if signal:
                devices.from_each_host(0)  # the others wait until the chief has saved
                say(f"saved after step {progress.step:,}")
                raise Interrupted(signal)
    if stop.number:  # it came during the last save
        raise Interrupted(stop.number)


def _evaluate(task: Task, model: DBTModel, log: Log) -> None:
    for warning in collapse_warnings(log.progress.curves["train/accuracy"], task.recipe.batch_size):
        say(f"warning: {warning}")
    _log_scores(task.evaluate(model.inference_model()), log)


def _log_scores(scores: dict[str, Score], log: Log) -> None:
    log.add({name: score.value for name, score in scores.items()})
    for name, score in scores.items():
        if score.interval:
            say(f"  {name} {score}")


def _progress_line(task: Task, step: int, values: dict[str, float], pace: Pace | None) -> str:
    steps = task.recipe.steps
    parts = [f"step {step:>{len(f'{steps:,}')},}/{steps:,}"]
    parts += [
        f"{name} {values[name]:.3f}" for name in ("loss", "accuracy", "detection_accuracy") if name in values
    ]
    if pace is not None:
        parts.append(f"{pace.per_second(step) * task.recipe.batch_size:,.1f} {task.unit}/s")
        parts.append(f"{pace.time_left(step, steps)} left")
    return "  ".join(parts)
