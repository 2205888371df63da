"""Scores a trained model, and saves all that outlasts its run. `results.json` comes last."""

from dataclasses import replace

import keras
import numpy as np
from scipy.special import softmax

from dbt_tf.data.pipeline.pictures import example
from dbt_tf.deploy.network import Predictor
from dbt_tf.deploy.sample import validation_sample
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import (
    Head,
    write_gate,
    write_gate_data,
    write_head,
    write_report_data,
    write_trained_on,
    write_validation_sample,
)
from dbt_tf.training import assembly
from dbt_tf.training.head import trained_head
from dbt_tf.training.health import collapse_warnings, overflow_warnings
from dbt_tf.training.log import Log
from dbt_tf.training.probe import Probe
from dbt_tf.training.tasks.detector_check import check_detector
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.files import replacing

# The distances of a gate are fitted on at most so many training rows, and numbers in their features.
MOST_GATE_ROWS, MOST_GATE_VALUES = 5000, 8_000_000

_MISTAKES = 12


def finish(task: Task, trained: DBTModel, folder: RunFolder, log: Log, probe: Probe | None) -> None:
    """`probe` has the features of a backbone that has stayed frozen."""
    model = assembly.plain_model(task, trained)
    recipe, progress, backbone = task.recipe, log.progress, model.inference_model()
    detector, head = _shipped_detector(task, model, probe) if recipe.detects else (None, None)
    weights = model.classifier.get_weights() if model.classifier else []
    predictor = probe or Predictor(
        recipe, task.classes, backbone, detector, weights, split=head.split if head else None
    )
    fitted = predictor.fit_scores(*_training_sample(task, predictor))
    names = [name for name in GATE_SCORES if name != DETECTOR or recipe.detects]
    probes = {name: predictor(rows, names, also=()) for name, rows in task.probes().items() if len(rows)}
    if task.data.class_names:
        outputs = {name: predictor(split.rows)["outputs"] for name, split in task.scored.items()}
    else:
        outputs = task.outputs(backbone)
    scores = task.scores(outputs)
    warnings: list[str] = []
    if detector is not None and head is not None:
        rejected, warnings = check_detector({name: values[DETECTOR] for name, values in probes.items()})
        scores |= rejected
        with replacing(folder.detector_model) as draft:
            detector.save(draft)
        write_head(folder, replace(head, made_noise=task.noise is not None and task.noise.made))
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size) + task.warnings()
    warnings += overflow_warnings(int(trained.optimizer.readings().get("overflows", 0)), recipe.steps)
    log.add({name: score.value for name, score in scores.items()})

    with replacing(folder.inference_model) as draft:
        assembly.shipped_backbone(task, model).save(draft)
    write_gate_data(folder, fitted)
    write_trained_on(folder, task.trained_on())
    write_validation_sample(folder, validation_sample(task.data.splits.get("validation"), predictor))
    write_gate(folder, probes, recipe.gate, validated=task.counts()["validation_examples"] > 0)
    extras = {"counts": task.counts(), "notes": task.notes(), "confusions": task.confusions(outputs)}
    write_report_data(
        folder,
        {**extras, "mistakes": _worst_mistakes(task, outputs), "curves": progress.curves},
        task.samples(),
    )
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


def _shipped_detector(task: Task, model: DBTModel, probe: Probe | None) -> tuple[keras.Model, Head]:
    """A linear head is fitted anew on the final backbone, wherever it pays best."""
    if not task.recipe.fits_probe:
        return (detector := model.detector_model()), trained_head(task, model.backbone, detector)
    head = (probe or Probe(task, model, None)).head
    return head.detector(model.backbone), head.record


def _training_sample(task: Task, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels. The classes take turns, so that a rare one is not lost."""
    train = task.data.train
    labels = train.labels if task.data.class_names else np.zeros_like(train.labels)  # new people are no class
    order = np.lexsort((np.random.default_rng(task.recipe.seed).random(len(labels)), labels))
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    most = max(2, min(MOST_GATE_ROWS, MOST_GATE_VALUES // predictor.feature_size))
    chosen = np.sort(order[np.argsort(turns, kind="stable")[:most]])
    if task.recipe.frozen or len(chosen) == len(labels):
        return predictor(train.rows, also=["features"])["features"][chosen], labels[chosen]
    return predictor(train.rows.select(chosen), also=["features"])["features"], labels[chosen]


def _worst_mistakes(task: Task, outputs: dict[str, np.ndarray]) -> list[dict[str, str]]:
    """The most confident ones. Test files are left unseen, as looking at them is a way of tuning."""
    if not (names := task.data.class_names) or (split := task.scored.get("validation")) is None:
        return []
    chances = softmax(outputs["validation"][:, : task.classes], axis=1)
    given, confidence = chances.argmax(axis=1), chances.max(axis=1)
    worst = [row for row in np.argsort(-confidence) if given[row] != split.labels[row]][:_MISTAKES]
    return [
        example(
            split.rows,
            row,
            f"{names[split.labels[row]]}, taken for {names[given[row]]} ({confidence[row]:.0%})",
        )
        for row in worst
    ]
