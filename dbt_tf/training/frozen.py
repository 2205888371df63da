"""A run on a frozen backbone, in a straight line: features, linear heads, calibration, and the folder."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras

from dbt_tf.data.examples import Labelled
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.gating.calibration import calibrated
from dbt_tf.gating.places import detector_of
from dbt_tf.modeling.split import split_model
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import GateScores
from dbt_tf.runs.trained import Trained
from dbt_tf.training import linear_probe, weighted_mean
from dbt_tf.training.beginning import begin, check_folder, describe, require_room, store_examples
from dbt_tf.training.devices import Devices
from dbt_tf.training.features import Features
from dbt_tf.training.finishing import concluded
from dbt_tf.training.tasks.task import Task, dtype_policy
from dbt_tf.utils.files import locked

_WHERE = "Where DBT's head looks"


def rehearse(task: Task, out: Path | None) -> int:
    """Make every check that needs no fitting, and return the most bytes that the run's models take."""
    return _most_bytes(_backbone(task, out))


def run(title: str, task: Task, out: Path, devices: Devices) -> Trained:
    """Fit the heads and the gate, and write the run. Run again, it takes the features that `out` has kept."""
    folder, backbone = RunFolder(out), _backbone(task, out)
    with locked(out), devices.failures(), reader_errors():
        check_folder(task, folder)  # again, as another process may have used it until it was locked
        if not (earlier := folder.finished()):
            require_room(out, {out: _most_bytes(backbone)})
        begin(title, task, folder, devices)

        began, features = time.monotonic(), Features(task, backbone, folder)
        task.choose_groups(lambda folds: float(linear_probe.in_folds(features, folds).hits().mean()))
        trial = weighted_mean.tried(features)
        accuracy = linear_probe.fit_classifier(trial.features)
        seconds = earlier["training_seconds"] if earlier else time.monotonic() - began
        model = _measured(title, trial, Progress(0, seconds, {"train/accuracy": [[0, accuracy]]}))
        return model.written(folder, partial(store_examples, task))


def _measured(title: str, trial: weighted_mean.Trial, progress: Progress) -> Trained:
    """Return the model with DBT's head, its gate and its scores. Its classifier has been fitted."""
    features, task = trial.features, trial.features.task
    recipe, train = task.recipe, task.data.train
    seen = features.activations(task.as_met(train.rows), "training")

    model, head = Trained(describe(title, task), features.backbone), None
    if trial.head:
        model = replace(model, detector=detector_of(features.backbone), head=trial.head)
    elif recipe.detects:
        head = linear_probe.fit_heads(features)[0]
        model = replace(model, detector=head.detector(features.backbone), head=head.record)

    # With folds, the training files stand in for a validation split, and are scored further down.
    probes = {
        kind: features.activations(rows, kind, head)
        for kind, rows in (task.probes | trial.probes).items()
        if kind != "real" or task.folds is None
    }
    model = calibrated(model, Labelled(seen, train.labels), probes, task.scored.get("validation"))
    logits = {
        name: features.activations(part.rows, name).arrays["outputs"]
        for name, part in task.data.parts.items()
        if name in task.scored
    }
    if task.folds is not None:
        classifiers = trial.classifiers or linear_probe.in_folds(features, task.folds)
        real = classifiers.scores(recipe, seen.arrays["features"])
        logits["validation"] = real.pop("logits")
        if trial.head:
            real[DETECTOR] = seen.arrays["detection"][task.folds >= 0]
        elif head:
            real[DETECTOR] = linear_probe.detections(features, head, "real")
        model = replace(model, gate_scores=GateScores({"real": real, **model.probes}, validated=True))
    model = concluded(model, task, logits, progress, features, trial.scores)
    assert model.report_data is not None
    pictures = {_WHERE: trial.pictures} if trial.pictures else {}
    return replace(model, report_data=replace(model.report_data, pictures=pictures))


def _backbone(task: Task, out: Path | None) -> keras.Model:
    if out is not None:
        check_folder(task, RunFolder(out))
    with dtype_policy(task.recipe.precision):
        backbone = task.seeded_network(task.classes).backbone
    if task.recipe.detects:
        split_model(backbone, task.recipe.split)  # refuses a wrong split before any file passes
    return backbone


def _most_bytes(backbone: keras.Model) -> int:
    return 2 * 4 * backbone.count_params()  # in float32, for the network and for the early layers of a head
