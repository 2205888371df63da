"""Gives a trained network its checked head, its scores, and all that its report shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from dbt_tf.data.examples import Labelled
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.gating.calibration import calibrated
from dbt_tf.gating.linear_heads import trained_head
from dbt_tf.gating.shortcuts import SHORTCUTS, idle_warnings, rejections, shortcuts
from dbt_tf.gating.thresholds import accepted_of_its_own, failure_warnings
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.folder import results_of
from dbt_tf.runs.measurements import Named, ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.training import assembly, linear_probe
from dbt_tf.training.beginning import describe
from dbt_tf.training.features import Features
from dbt_tf.training.log import collapse_warnings, overflow_warnings
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.progress import say

_MISTAKES = 12


def measured_model(title: str, task: Task, trained: DBTModel, progress: Progress) -> Trained:
    """Return a model from the training loop in its final form, with its gate fitted and its scores."""
    recipe, trained = task.recipe, assembly.plain_model(task, trained)
    backbone = assembly.shipped_backbone(task, trained)
    class_weights = trained.classifier.get_weights() if trained.classifier else []
    model = Trained(describe(title, task), backbone, class_weights=class_weights)
    if recipe.detects and recipe.fits_probe:  # the head that trained has served, and may now move
        head = linear_probe.fit_heads(Features(task, backbone))[0]
        model = replace(model, detector=head.detector(backbone), head=head.record)
    elif recipe.detects:
        detector = trained.detector_model()
        record = trained_head(backbone, detector, recipe.split, task.two_rows())
        model = replace(model, detector=detector, head=record)
    train = Labelled(task.as_met(task.data.train.rows), task.data.train.labels)
    model = calibrated(model, train, task.probes, task.scored.get("validation"))
    return task.completed(concluded(model, task, task.outputs(backbone), progress))


def concluded(
    model: Trained,
    task: Task,
    outputs: Named,
    progress: Progress,
    features: Features | None = None,
    more_scores: dict[str, Score] | None = None,
) -> Trained:
    """Return a calibrated model with its head checked, its scores, and all that its report shows.

    Args:
        outputs: The network's, for each split that is scored.
        features: Those of its backbone, if they are at hand.
        more_scores: Any that were taken as it was fitted.
    """
    recipe, scores, notes, warnings = task.recipe, task.scores(outputs), task.notes(), list[str]()
    scores |= more_scores or {}
    if model.head:
        warnings = list(shortcuts(_detections(model)).values())
        if warnings and recipe.check_head:
            if not model.head.on_places:  # the classifier depends on such a head
                notes.append(f"{warnings[0].partition(':')[0]}, so it was refitted without that difference.")
                say(notes[-1])
                model = _with_new_head(model, features or Features(task, model.backbone))
            failed = shortcuts(_detections(model))
            model = _with_record(model, leans_on=list(failed))
            warnings = [f"{x} {SHORTCUTS[kind].consequence}" for kind, x in failed.items()]
        model = _with_record(model, made_noise=task.noise is not None and task.noise.made)
        scores |= rejections(_detections(model))
        warnings += idle_warnings(_detections(model))
        accepted = accepted_of_its_own(model)
        scores |= {name: share(x) for name, x in accepted.items()}
        warnings += failure_warnings(accepted)
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size)
    _, overflows = progress.curves.get("train/overflows", [[0, 0]])[-1]
    warnings += task.warnings() + overflow_warnings(int(overflows), progress.step)

    confusions, mistakes = task.confusions(outputs), _worst_mistakes(task, outputs)
    curves = progress.curves | {
        name: [*progress.curves.get(name, []), [progress.step, x.value]] for name, x in scores.items()
    }
    return replace(
        model,
        trained_on=task.trained_on(),
        results=results_of(scores, warnings, progress.step, progress.seconds, task.scored_on()),
        report_data=ReportData(task.counts(), notes, confusions, mistakes, curves, task.samples()),
    )


def _detections(model: Trained) -> Named:
    return {kind: scores[DETECTOR] for kind, scores in model.probes.items()}


def _with_record(model: Trained, **flaws: Any) -> Trained:
    return replace(model, head=model.head and replace(model.head, **flaws))


def _with_new_head(model: Trained, features: Features) -> Trained:
    """Replace the head by the cheapest that relies on no shortcut, or if all do, by the cheapest."""
    assert model.gate_scores is not None
    failed = []
    for head in linear_probe.fit_heads(features, without_shortcuts=True):
        found = {kind: linear_probe.detections(features, head, kind) for kind in model.probes}
        if not shortcuts(found):
            break
        failed.append((head, found))
    else:
        head, found = failed[0]
    by_kind = {kind: scores | {DETECTOR: found[kind]} for kind, scores in model.probes.items()}
    return replace(
        model,
        detector=head.detector(model.backbone),
        head=head.record,
        gate_scores=model.gate_scores._replace(by_kind=by_kind),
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
