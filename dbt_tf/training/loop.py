"""The one run loop. Experiments differ in their task and recipe, never in a trainer of their own."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import tensorflow as tf

from dbt_tf.data.streams import reader_errors
from dbt_tf.errors import InputError
from dbt_tf.files import replacing
from dbt_tf.model import DBTModel
from dbt_tf.predictor import Predictor
from dbt_tf.progress import Pace, say
from dbt_tf.reporting.outcome import Outcome, write_report_data
from dbt_tf.reporting.report import refresh_report
from dbt_tf.scoring.gate import write_gate
from dbt_tf.tasks.detector_check import judge
from dbt_tf.tasks.task import Task
from dbt_tf.training import assembly, checkpoints
from dbt_tf.training.checkpoints import Progress
from dbt_tf.training.health import collapse_warnings, require_finite
from dbt_tf.training.run_folder import RunFolder


def prepare(task: Task, out: Path | None, strategy: tf.distribute.Strategy) -> DBTModel:
    """Makes every check that needs no training, and builds the model. Writes nothing."""
    if out is not None:
        RunFolder(out).check_recipe(task.recipe)
        RunFolder(out).check_data(task.fingerprints)
    assembly.check_divisible(task, strategy.num_replicas_in_sync)
    with strategy.scope():
        return assembly.build_model(task)


def run(title: str, task: Task, out: Path, strategy: tf.distribute.Strategy | None = None) -> Outcome:
    """Trains from the newest checkpoint in `out`, or from the start, then scores and saves the model."""
    recipe, folder = task.recipe, RunFolder(out)
    strategy = strategy or assembly.choose_strategy()
    model = prepare(task, out, strategy)
    progress = checkpoints.restore(folder.checkpoints, model)
    if progress.step > recipe.steps:
        raise InputError(f"steps={recipe.steps}: the run in {out} has already made {progress.step} steps")
    data = {**task.counts(), "layout": task.layout, "fingerprints": task.fingerprints}
    folder.start({"experiment": title, "recipe": recipe.as_json(), **data, "class_names": task.class_names})

    gpus = len(tf.config.list_logical_devices("GPU"))
    devices = f"{gpus} GPU(s)" if gpus else "the CPU"
    say(f"{title}: {recipe.method}, {recipe.backbone}, seed {recipe.seed}, on {devices}")
    say(", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in task.counts().items()))
    if progress.step:
        say(f"resuming after step {progress.step:,}")
    log = _Log(folder, progress)
    with reader_errors():
        _train(task, model, strategy, folder, log)
        _finish(task, model, folder, log)
    outcome = refresh_report(out)
    for warning in outcome.warnings:
        say(f"warning: {warning}")
    return outcome


def _finish(task: Task, model: DBTModel, folder: RunFolder, log: _Log) -> None:
    """Scores the model, and saves all that outlasts the run. `results.json` comes last."""
    recipe, progress, backbone = task.recipe, log.progress, model.inference_model()
    detector = model.detector_model() if recipe.detects else None
    class_weights = model.classifier.get_weights() if model.classifier else []
    predictor = Predictor(
        recipe, task.classes, task.traced(backbone), detector and task.traced(detector), class_weights
    )
    readings = {name: predictor.readings(inputs) for name, inputs in task.probes().items() if len(inputs)}
    scores = task.evaluate(backbone)
    warnings: list[str] = []
    if detector is not None:
        rejected, warnings = judge({name: values["detector"] for name, values in readings.items()})
        scores |= rejected
        with replacing(folder.detector_model) as draft:
            detector.save(draft)
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size) + task.caveats()
    log.add({name: score.value for name, score in scores.items()})

    with replacing(folder.inference_model) as draft:
        assembly.shipped_backbone(task, model).save(draft)
    write_gate(folder.gate, readings, validated=task.counts()["validation_examples"] > 0)
    extras = {"counts": task.counts(), "notes": task.notes(), "confusions": task.confusions(backbone)}
    write_report_data(folder.report_data, {**extras, "curves": progress.curves}, task.samples())
    folder.finish(
        {
            "metrics": {name: score.value for name, score in scores.items()},
            "intervals": {name: score.interval for name, score in scores.items() if score.interval},
            "warnings": warnings,
            "steps": recipe.steps,
            "training_seconds": round(progress.seconds, 1),
            "scored_on": task.scored_on(),
        }
    )


def _train(
    task: Task, model: DBTModel, strategy: tf.distribute.Strategy, folder: RunFolder, log: _Log
) -> None:
    recipe, progress = task.recipe, log.progress
    steps = range(progress.step, recipe.steps)
    if not steps:
        return
    dataset = assembly.replica_batches(task, steps, strategy.num_replicas_in_sync)
    batches = iter(strategy.distribute_datasets_from_function(lambda _: dataset))

    @tf.function(autograph=False)
    def train_step(batch: Any) -> dict[str, Any]:
        return strategy.run(model.train_step, args=(batch,))

    def due(interval: int) -> bool:
        return progress.step % interval == 0 or progress.step == recipe.steps

    pace = None
    for _ in steps:
        began = time.monotonic()
        logs = train_step(next(batches))
        progress.step += 1
        progress.seconds += time.monotonic() - began

        log_due = pace is None or due(recipe.log_every)
        line_due = pace is None or pace.line_due(seconds=0 if log_due else 60)
        if line_due or due(recipe.checkpoint_every):
            values = {name: float(strategy.experimental_local_results(x)[0]) for name, x in logs.items()}
            require_finite(values["loss"], progress.step)
        if log_due:
            model.reset_metrics()
            rate = float(model.optimizer.learning_rate)
            log.add({f"train/{name}": value for name, value in {**values, "learning_rate": rate}.items()})
        if line_due:
            say(_progress_line(task, progress.step, values, pace))
            pace = pace or Pace(progress.step)  # from the end of the first step, which also traces the graph
        if due(recipe.evaluate_every) and progress.step < recipe.steps:
            for warning in collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size):
                say(f"warning: {warning}")
            scores = task.evaluate(model.inference_model())
            log.add({name: score.value for name, score in scores.items()})
            for name, score in scores.items():
                if score.interval:
                    say(f"  {name} {score}")
        if due(recipe.checkpoint_every):
            checkpoints.save(folder.checkpoints, model, progress)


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


class _Log:
    """Sends values to TensorBoard, and to the curves that checkpoints carry for the report."""

    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self.progress = progress
        self._writer = tf.summary.create_file_writer(str(folder.tensorboard))

    def add(self, values: dict[str, float]) -> None:
        with self._writer.as_default(step=self.progress.step):
            for name, value in values.items():
                tf.summary.scalar(name, value)
                self.progress.curves.setdefault(name, []).append([self.progress.step, value])
        self._writer.flush()
