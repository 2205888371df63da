"""Scores a trained model, and saves all that outlasts its run."""

from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
from scipy.special import softmax

from dbt_tf.data.examples import Rows
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.deploy.network import Arrays, Network
from dbt_tf.deploy.sample import validation_sample
from dbt_tf.evaluation.shortcuts import SHORTCUTS
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.examples import write_examples
from dbt_tf.runs.folder import Description, RunFolder, results_of
from dbt_tf.runs.measurements import GateScores, Head, ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.training import assembly
from dbt_tf.training.head import trained_head
from dbt_tf.training.health import collapse_warnings, overflow_warnings
from dbt_tf.training.linear_probe import LinearProbe
from dbt_tf.training.log import Log
from dbt_tf.training.tasks.detector_check import idle_warnings, rejections, shortcuts
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.progress import say

_MISTAKES = 12


def describe(title: str, task: Task) -> Description:
    data = task.data
    return Description(title, task.recipe, task.counts(), data.class_names, data.layout, task.fingerprints)


def store_examples(task: Task, folder: RunFolder) -> None:
    write_examples(folder, replace(task.data, noise_files=task.noise.files) if task.noise else task.data)


def finish(
    title: str, task: Task, model: DBTModel, folder: RunFolder, log: Log, probe: LinearProbe | None
) -> None:
    """Fit the gate, score the model, and write it."""
    trained = measured_model(title, task, model, log.progress, probe)
    log.add(trained.results["metrics"])
    with trained.writing(folder) as draft:
        store_examples(task, draft)


def measured_model(
    title: str, task: Task, model: DBTModel, progress: Progress, probe: LinearProbe | None = None
) -> Trained:
    """Return the model as it ships, with its gate fitted and its scores.

    Args:
        probe: Given only if the backbone stayed frozen, so that the features that it holds can be reused.
    """
    recipe, model = task.recipe, assembly.plain_model(task, model)
    if probe:
        task.choose_groups(probe.accuracy_in)
    inputs = {kind: rows for kind, rows in task.gate_inputs().items() if len(rows)}
    measured = _measure(task, model, probe, inputs)
    notes, warnings = task.notes(), list(measured.shortcuts.values())
    if warnings and recipe.check_head:
        notes.append(f"{warnings[0].partition(':')[0]}, so it was fitted anew without that difference.")
        say(notes[-1])
        measured = _with_new_head(measured, probe or LinearProbe(task, model, None), inputs)
        warnings = [f"{text} {SHORTCUTS[kind].consequence}" for kind, text in measured.shortcuts.items()]
    network, detector, head, by_kind, outputs = measured

    scores = task.scores(outputs)
    if head:
        scores |= rejections(measured.detections)
        warnings += idle_warnings(measured.detections)
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size)
    _, overflows = progress.curves.get("train/overflows", [[0, 0]])[-1]
    warnings += task.warnings() + overflow_warnings(int(overflows), progress.step)

    mistakes = _worst_mistakes(task, outputs)
    return Trained(
        describe(title, task),
        results_of(scores, warnings, progress.step, progress.seconds, task.scored_on()),
        assembly.shipped_backbone(task, model),
        detector,
        head and replace(head, made_noise=task.noise is not None and task.noise.made),
        network.class_weights,
        network.fitted,
        GateScores(by_kind, validated="validation" in task.scored),
        validation_sample(task.scored.get("validation"), network, task.data.train),
        task.trained_on(),
        ReportData(task.counts(), notes, task.confusions(outputs), mistakes, progress.curves, task.samples()),
    )


class _Measured(NamedTuple):
    """A model with its gate fitted, the gate's scores `by_kind` of input, and the splits' `outputs`."""

    network: Network
    detector: keras.Model | None
    head: Head | None
    by_kind: dict[str, Arrays]
    outputs: Arrays

    @property
    def detections(self) -> Arrays:
        return {kind: scores[DETECTOR] for kind, scores in self.by_kind.items()}

    @property
    def shortcuts(self) -> dict[str, str]:
        return shortcuts(self.detections) if self.head else {}


def _measure(task: Task, model: DBTModel, probe: LinearProbe | None, inputs: dict[str, Rows]) -> _Measured:
    recipe, backbone = task.recipe, model.inference_model()
    detector, head = None, None
    if recipe.detects and recipe.fits_probe:
        linear = (probe or LinearProbe(task, model, None)).fit_head()
        detector, head = linear.detector(backbone), linear.record
    elif recipe.detects:
        detector = model.detector_model()
        head = trained_head(task, backbone, detector)
    class_weights = model.classifier.get_weights() if model.classifier else []
    split = head.split if head else None
    network = probe or Network(recipe, task.classes, backbone, detector, class_weights, split=split)
    network.fit_scores(task.data.train)

    by_kind, outputs = {}, {}
    if probe and task.folds is not None:
        by_kind["real"] = probe.out_of_fold()
        outputs["validation"] = by_kind["real"].pop("logits")
    by_kind |= {
        kind: network.measure(x, *recipe.gate_names) for kind, x in inputs.items() if kind not in by_kind
    }
    if not task.data.class_names:
        return _Measured(network, detector, head, by_kind, task.outputs(backbone))
    unseen = {name: part for name, part in task.data.parts.items() if name in task.scored}
    outputs |= {name: network.measure(part.rows, "logits")["logits"] for name, part in unseen.items()}
    return _Measured(network, detector, head, by_kind, outputs)


def _with_new_head(measured: _Measured, probe: LinearProbe, inputs: dict[str, Rows]) -> _Measured:
    """Replace the head by one that cannot gain from a shortcut, and record the tests that it still fails."""
    linear = probe.fit_head(without_shortcuts=True)
    detections = {kind: probe.detections(kind, rows) for kind, rows in inputs.items()}
    return measured._replace(
        detector=linear.detector(probe.backbone),
        head=replace(linear.record, leans_on=list(shortcuts(detections))),
        by_kind={kind: scores | {DETECTOR: detections[kind]} for kind, scores in measured.by_kind.items()},
    )


def _worst_mistakes(task: Task, logits: dict[str, np.ndarray]) -> list[dict[str, str]]:
    """Return the most confident mistakes in validation. To look at test files would be a way of tuning."""
    names, split = task.data.class_names, task.scored.get("validation")
    if not names or split is None:
        return []
    chances = softmax(logits["validation"], axis=1)
    given, confidence = chances.argmax(axis=1), chances.max(axis=1)
    worst = [row for row in np.argsort(-confidence) if given[row] != split.labels[row]][:_MISTAKES]

    def caption(row: int) -> str:
        return f"{names[split.labels[row]]}, taken for {names[given[row]]} ({confidence[row]:.0%})"

    return [example(split.rows, row, caption(row)) for row in worst]
