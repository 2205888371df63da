"""Scores a trained model, and saves all that outlasts its run."""

from dataclasses import replace

import keras
import numpy as np
from scipy.special import softmax

from dbt_tf.data.pipeline.pictures import example
from dbt_tf.deploy.network import Network
from dbt_tf.deploy.sample import validation_sample
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.examples import write_examples
from dbt_tf.runs.folder import Description, RunFolder, results_of
from dbt_tf.runs.measurements import GateScores, Head, ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.training import assembly
from dbt_tf.training.head import trained_head
from dbt_tf.training.health import collapse_warnings, overflow_warnings
from dbt_tf.training.linear_probe import LinearProbe
from dbt_tf.training.log import Log
from dbt_tf.training.tasks.detector_check import check_detector
from dbt_tf.training.tasks.task import Task

_MISTAKES = 12


def describe(title: str, task: Task) -> Description:
    data = task.data
    return Description(title, task.recipe, task.counts(), data.class_names, data.layout, task.fingerprints)


def store_examples(task: Task, folder: RunFolder) -> None:
    write_examples(folder, replace(task.data, noise_files=task.noise.files) if task.noise else task.data)


def finish(
    title: str, task: Task, model: DBTModel, folder: RunFolder, log: Log, probe: LinearProbe | None
) -> None:
    """Fit the gate, score the model, and write it.

    Args:
        probe: Given only if the backbone stayed frozen, so that the features that it holds can be reused.
    """
    recipe, progress = task.recipe, log.progress
    overflows = int(model.optimizer.readings().get("overflows", 0))
    model = assembly.plain_model(task, model)
    backbone = model.inference_model()
    detector, head = _shipped_detector(task, model, probe) if recipe.detects else (None, None)
    class_weights = model.classifier.get_weights() if model.classifier else []
    split = head.split if head else None
    network = probe or Network(recipe, task.classes, backbone, detector, class_weights, split=split)

    network.fit_scores(task.data.train)
    names = recipe.gate_names
    by_kind = {kind: network.measure(rows, *names) for kind, rows in task.gate_inputs().items() if len(rows)}
    if task.data.class_names:
        outputs = {name: network.measure(x.rows, "logits")["logits"] for name, x in task.scored.items()}
    else:
        outputs = task.outputs(backbone)
    scores, warnings = task.scores(outputs), list[str]()
    if recipe.detects:
        rejected, warnings = check_detector({kind: own[DETECTOR] for kind, own in by_kind.items()})
        scores |= rejected
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size)
    warnings += task.warnings() + overflow_warnings(overflows, recipe.steps)
    log.add({name: score.value for name, score in scores.items()})

    mistakes = _worst_mistakes(task, outputs)
    trained = Trained(
        describe(title, task),
        results_of(scores, warnings, recipe.steps, progress.seconds, task.scored_on()),
        assembly.shipped_backbone(task, model),
        detector,
        head and replace(head, made_noise=task.noise is not None and task.noise.made),
        class_weights,
        network.fitted,
        GateScores(by_kind, validated=task.data.validation is not None),
        validation_sample(task.data.validation, network),
        task.trained_on(),
        ReportData(
            task.counts(), task.notes(), task.confusions(outputs), mistakes, progress.curves, task.samples()
        ),
    )
    with folder.finishing(trained.results) as draft:
        trained.write(draft)
        store_examples(task, draft)


def _shipped_detector(task: Task, model: DBTModel, probe: LinearProbe | None) -> tuple[keras.Model, Head]:
    """Return the detector as it trained, or a linear one fitted anew on the final backbone."""
    if not task.recipe.fits_probe:
        detector = model.detector_model()
        return detector, trained_head(task, model.backbone, detector)
    head = (probe or LinearProbe(task, model, None)).head
    return head.detector(model.backbone), head.record


def _worst_mistakes(task: Task, logits: dict[str, np.ndarray]) -> list[dict[str, str]]:
    """Return the most confident mistakes in validation. To look at test files would be a way of tuning."""
    names, split = task.data.class_names, task.data.validation
    if not names or split is None:
        return []
    chances = softmax(logits["validation"], axis=1)
    given, confidence = chances.argmax(axis=1), chances.max(axis=1)
    worst = [row for row in np.argsort(-confidence) if given[row] != split.labels[row]][:_MISTAKES]

    def caption(row: int) -> str:
        return f"{names[split.labels[row]]}, taken for {names[given[row]]} ({confidence[row]:.0%})"

    return [example(split.rows, row, caption(row)) for row in worst]
