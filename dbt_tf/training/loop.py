"""The one training loop. Experiments differ in their task and recipe, never in a trainer of their own."""

import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.evaluation.statistics import Score
from dbt_tf.modeling.model import DBTModel
from dbt_tf.runs import checkpoints
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.examples import Origin, write_origin
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.trained import Trained
from dbt_tf.training import assembly, linear_probe
from dbt_tf.training.assembly import step_function
from dbt_tf.training.beginning import begin, check_folder, require_room, store_examples
from dbt_tf.training.costs import Cost
from dbt_tf.training.devices import Devices
from dbt_tf.training.estimate import Pace, estimate_seconds, operations
from dbt_tf.training.features import Features
from dbt_tf.training.finishing import measured_model
from dbt_tf.training.log import Log, collapse_warnings, require_finite
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import locked
from dbt_tf.utils.interruption import Interrupted, StopRequest, on_signals, uninterrupted
from dbt_tf.utils.progress import duration, progress_bar, say, warn


def prepare(task: Task, out: Path | None, devices: Devices) -> DBTModel:
    """Make every check that needs no training, and build the model. It writes nothing."""
    devices.require_same("settings", task.recipe, "Give each the same command")
    devices.require_same("data", task.fingerprints, "Give each the same --data and --noise")
    if out is not None:
        check_folder(task, RunFolder(out))
    assembly.check_divisible(task, devices.replicas)
    with devices.strategy.scope():
        return assembly.build_model(task)


def rehearse(task: Task, out: Path | None, runs_to_time: int = 0) -> Cost:
    """Build the model and draw a batch, and return what the run will take.

    Args:
        runs_to_time: If not 0, time a few steps and say how long this many such runs will take.
    """
    devices = Devices.local()
    with devices.failures(), reader_errors():
        model = prepare(task, out, devices)
        next(iter(assembly.replica_batches(task, range(1), replicas=1)))
        if runs_to_time:
            seconds = estimate_seconds(task, model, devices)
            say(
                f"{runs_to_time} run(s) of about {duration(seconds)} each: expect about "
                f"{duration(runs_to_time * seconds)} in all, on {devices}"
            )
    return Cost(checkpoints.most_bytes(model), task.recipe.steps, operations(task, model))


def run(
    title: str, task: Task, out: Path, devices: Devices | None = None, origin: Origin | None = None
) -> Trained:
    """Train from the newest checkpoint in `out`, or from the start, then score and save the model.

    A model that had finished there stays until the new one is whole. Of several hosts, only the chief writes.
    With the `origin` of its data, the run can be used before it ends, and at its best step.
    """
    folder, devices = RunFolder(out), devices or Devices.local()
    with devices.failures():
        model = prepare(task, out, devices)
    with locked(out) if devices.is_chief else nullcontext(), devices.failures(), reader_errors():
        check_folder(task, folder)  # again, as another process may have used it until it was locked
        progress = checkpoints.restore(folder.checkpoints, model)
        devices.require_same(
            "checkpoints", (progress.step, progress.seconds), "They must share one --out folder"
        )
        if _is_final(task, folder, progress):
            return Trained.read(out)
        if devices.is_chief and progress.step < task.recipe.steps:
            require_room(out, {out: checkpoints.most_bytes(model)})
        log = _begin(title, task, devices, folder, progress)
        if devices.is_chief and origin:
            write_origin(folder, origin, task.recipe, DBTModel.get_config(model))
        if not progress.step:
            task.before_first_step(model)
        if task.recipe.fits_probe and not progress.curves:
            _fit_probe(task, model, folder, log)
        _train(task, model, devices, folder, log)
        if devices.is_chief:
            trained = measured_model(title, task, model, progress)
            log.add(trained.results["metrics"])
            trained.written(folder, partial(store_examples, task))
            _keep_if_best(task, model, folder, progress)
        devices.from_each_host(0)  # a host that left early would look dead to the chief
    return Trained.read(out)


def _is_final(task: Task, folder: RunFolder, progress: Progress) -> bool:
    """Return whether the run must stay as it is, as it has finished and its last checkpoint is gone.

    Raises:
        InputError: If going on would replace a finished model by one with fewer steps, or retrain it.
    """
    recipe, done = task.recipe, folder.finished()
    made = max(progress.step, done["steps"] if done else 0)
    if made > recipe.steps:
        raise InputError(f"steps={recipe.steps}: the run in {folder.path} has already made {made} steps")
    has_checkpoint = bool(progress.curves)
    if not done or (has_checkpoint and (progress.step >= done["steps"] or recipe.steps > done["steps"])):
        return False
    state = f"{folder.path}: has finished, and its last checkpoint is gone"
    if recipe.steps > done["steps"]:
        raise InputError(f"{state}, so it cannot train on. For {recipe.steps:,} steps, choose a new --out")
    if recipe.gate != folder.description().recipe.gate:
        raise InputError(f"{state}, so it keeps its gate. Give --gate-score to predict or export instead")
    say(f"{state}, so it stays as it is, with the scores that it had")
    return True


def _begin(title: str, task: Task, devices: Devices, folder: RunFolder, progress: Progress) -> Log:
    if devices.is_chief:
        checkpoints.tidy(folder.checkpoints, progress.step)
    begin(title, task, folder, devices)
    if progress.step:
        say(f"resuming after step {progress.step:,}")
    return Log(folder.tensorboard if devices.is_chief else None, progress)


def _fit_probe(task: Task, model: DBTModel, folder: RunFolder, log: Log) -> None:
    """Fit the linear heads before the first step, so that their first gradients do the backbone no harm."""
    began, features = time.monotonic(), Features(task, model.backbone, folder)
    values = {"train/accuracy": linear_probe.fit_classifier(features)}
    if model.detector is not None:
        values["train/detection_accuracy"] = linear_probe.start_detector(
            features, model.detector.head.layers[-1]
        )
    log.add(values)
    log.progress.seconds += time.monotonic() - began

    say("with the backbone still frozen:")
    outputs = {name: features.activations(x.rows, name).arrays["outputs"] for name, x in task.scored.items()}
    _log_scores(task.scores(outputs), log)
    _keep_if_best(task, model, folder, log.progress)
    checkpoints.save(folder.checkpoints, model, log.progress)


def _train(task: Task, model: DBTModel, devices: Devices, folder: RunFolder, log: Log) -> None:
    recipe, progress, strategy = task.recipe, log.progress, devices.strategy
    steps = range(progress.step, recipe.steps)
    if not steps:
        return
    dataset = assembly.replica_batches(task, steps, devices.replicas, devices.shard)
    batches = Pace(iter(strategy.distribute_datasets_from_function(lambda _: dataset)), steps)
    train_step = step_function(model, strategy, recipe.accumulate)

    def due(*intervals: int) -> bool:
        return any(progress.step % interval == 0 for interval in intervals) or progress.step == recipe.steps

    stop = StopRequest()
    with on_signals(stop.note), progress_bar("step", recipe.steps, progress.step, unit="step") as bar:
        for step in steps:
            began = time.monotonic()
            logs = train_step(batches)
            progress.step += 1
            # To read a value is to wait for the device. The loss is a running mean, so it keeps any NaN.
            values = {}
            if step == steps.start or due(recipe.log_every, recipe.evaluate_every, recipe.checkpoint_every):
                values = {name: float(strategy.experimental_local_results(x)[0]) for name, x in logs.items()}
            progress.seconds += (seconds := time.monotonic() - began)
            batches.note(step, seconds)
            if values:
                require_finite(values["loss"], progress.step)
                bar.set_postfix_str(_readings(task, values, progress), refresh=False)
            bar.update()

            if step == steps.start or due(recipe.log_every):
                model.reset_metrics()
                log.add({f"train/{name}": x for name, x in (values | model.optimizer.readings()).items()})
                bar.refresh()
            if devices.is_chief and due(recipe.evaluate_every) and progress.step < recipe.steps:
                stop.run_unless_stopped(lambda: _evaluate(task, model, folder, log))
            signal = max(devices.from_each_host(stop.number))
            if devices.is_chief and (signal or due(recipe.checkpoint_every)):
                checkpoints.save(folder.checkpoints, model, progress)
            if signal:
                devices.from_each_host(0)  # the others wait until the chief has saved
                say(f"saved after step {progress.step:,}")
                raise Interrupted(signal)
    if stop.number:  # it came during the last save
        raise Interrupted(stop.number)


def _evaluate(task: Task, model: DBTModel, folder: RunFolder, log: Log) -> None:
    for warning in collapse_warnings(log.progress.curves["train/accuracy"], task.recipe.batch_size):
        warn(warning)
    scores = task.evaluate(model.inference_model())
    with uninterrupted():  # or the curve could have a peak whose weights were never saved
        _log_scores(scores, log)
        _keep_if_best(task, model, folder, log.progress)


def _keep_if_best(task: Task, model: DBTModel, folder: RunFolder, progress: Progress) -> None:
    """Save the weights, unless an earlier step had a higher validation accuracy. No test set has a say."""
    if task.data.validation is None:
        return
    curve = progress.curves.get("validation/top1_accuracy") or progress.curves["validation/accuracy"]
    accuracies = [value for _, value in curve]
    if accuracies[-1] == max(accuracies):
        checkpoints.save_best(folder.best, model, progress)


def _log_scores(scores: dict[str, Score], log: Log) -> None:
    log.add({name: score.value for name, score in scores.items()})
    for name, score in scores.items():
        if score.interval:
            say(f"  {name} {score}")


def _readings(task: Task, values: dict[str, float], progress: Progress) -> str:
    shown = [f"{x} {values[x]:.3f}" for x in ("loss", "accuracy", "detection_accuracy") if x in values]
    rate = progress.step * task.recipe.batch_size / progress.seconds
    return ", ".join([f"{rate:,.1f} {task.unit}/s", *shown])
