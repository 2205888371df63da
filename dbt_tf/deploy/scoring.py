"""Scores a trained model on new data: its accuracy on labelled inputs, and its gate on outside ones."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from dbt_tf.data.examples import SPLITS, TEST, TRAIN, VALIDATION, Examples
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.images import Images
from dbt_tf.data.inputs import open_inputs, open_labelled
from dbt_tf.data.layouts import list_data
from dbt_tf.data.names import IMAGE, SOUND
from dbt_tf.data.noise.likeness import Traits, made_like
from dbt_tf.data.own import places_among
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.data.screening import Screened, screen_images, screen_sounds
from dbt_tf.evaluation.classification import accuracies, confusion, recall_lines
from dbt_tf.evaluation.gate import fpr_at_95_tpr
from dbt_tf.evaluation.statistics import Score, auroc, share
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.network import Network
from dbt_tf.gating.thresholds import Calibration, as_asked, open_real, overlap, unseen
from dbt_tf.kinds import KINDS
from dbt_tf.options import Tests
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.reporting.report import refresh_report
from dbt_tf.reporting.scores import Scores
from dbt_tf.runs.measurements import OUTSIDE, Evaluation, write_if_possible
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import path_of
from dbt_tf.utils.progress import say, warn

_LABELLED = "labelled"

# Further scores, from a table of stretches and the numbers of its rows that count.
OfStretches = Callable[[Trained, Network, Examples, np.ndarray], dict[str, Score]]

_EXAMPLES = 12
_TOLERATED_DROP = 0.02


class FurtherTest(Protocol):
    """One of the further tests that a kind of run may have, such as verification on pairs of faces."""

    def score(self, trained: Trained) -> Evaluation: ...


def evaluate_trained(trained: Trained, tests: Tests, protocols: Sequence[FurtherTest] = ()) -> Scores:
    """Return the scores, and add them to the report in the model's folder.

    Args:
        protocols: The face protocols of `tests`, if they have been opened for several models.
    """
    if tests.on_faces:
        open_protocols = resolve_name(trained.require_protocols())
        protocols = protocols or open_protocols(tests)
    quick = resolve_name(KINDS[trained.recipe.kind].scoring)(trained, tests)
    evaluations = [*(protocol.score(trained) for protocol in protocols), *quick]

    if (home := trained.home) and trained.report_data:
        write_if_possible(home.report, lambda: refresh_report(home.path))
    for evaluation in evaluations:
        for warning in evaluation.details.get("warnings", ()):
            warn(warning)
    return Scores(evaluations)


def score_classifier(
    trained: Trained, tests: Tests, of_stretches: OfStretches | None = None
) -> list[Evaluation]:
    evaluations = []
    if tests.labelled is not None:
        if trained.recipe.embeds:
            raise InputError(f"--labelled: {trained} gives embeddings, not classes. Try --pairs or --angles")
        evaluations.append(score_labelled(trained, tests, of_stretches))
    if tests.outside is not None:
        calibration = Calibration.of(trained, tests.gate)
        inside = None if tests.inside is None else open_real(trained, tests.inside, "--inside")
        outside = open_inputs(tests.outside, feed_of(trained.recipe).intake)
        evaluations.append(score_outside(calibration, outside, inside))
    return evaluations


def score_labelled(trained: Trained, tests: Tests, of_stretches: OfStretches | None) -> Evaluation:
    """Score the data's test split, or without one its validation split, or else all of it."""
    class_names, stretches = trained.description.class_names, None
    if isinstance(tests.labelled, str | os.PathLike):
        examples = _listed(path_of(tests.labelled), tests, trained.recipe.one_class)
        split = next(split for split in (TEST, VALIDATION, TRAIN) if examples.count(split))
        inputs, labels = _open_files(trained, examples, SPLITS[split])
        if examples.spans is not None:
            stretches = np.flatnonzero(examples.splits == split)[inputs.kept]
    else:
        inputs, labels = open_labelled(tests.labelled, feed_of(trained.recipe).intake, class_names)
    new, warnings = unseen(trained, inputs, "--labelled")
    inputs, labels = inputs.select(new), labels[new]
    title = f"{inputs.source} ({len(labels):,} {'files' if stretches is None else 'stretches'})"
    say(title)

    network, classes = as_asked(trained, tests.gate), len(class_names)
    measured = network.measure(inputs.rows, "logits", *([] if network.threshold is None else ["accepted"]))
    logits = measured["logits"]
    scores = accuracies(_LABELLED, logits, labels, classes)
    if (accepted := measured.get("accepted")) is not None:
        scores[f"{_LABELLED}/accepted"] = share(accepted)
        if accepted.any() and classes > 1:
            scores[f"{_LABELLED}/accuracy_of_accepted"] = share((logits.argmax(axis=1) == labels)[accepted])
    if stretches is not None and of_stretches:
        timelines = of_stretches(trained, network, examples, stretches[new])
        scores |= {f"{_LABELLED}/{name}": score for name, score in timelines.items()}
    recalls = recall_lines(_LABELLED, class_names, confusion(logits, labels, classes)) if classes > 1 else []
    evaluation = Evaluation(
        {name: score.value for name, score in scores.items()},
        {name: score.interval_text() for name, score in scores.items()},
        {"recalls": recalls, "warnings": warnings},
        tests.gate.titled(title),
    )
    return trained.keep(_LABELLED, evaluation)


def _listed(source: Path, tests: Tests, one_class: bool) -> Examples:
    outside = tests.outside
    passed_over = (path_of(outside),) if isinstance(outside, str | os.PathLike) else ()
    examples = list_data(source, replace(tests.choices, passed_over=passed_over, may_be_one_class=one_class))
    for note in (f"Layout: {examples.layout}.", *examples.notes, *examples.warnings):
        say(note)
    return examples


def _open_files(trained: Trained, examples: Examples, split: str) -> tuple[Screened, np.ndarray]:
    """Return the readable files of a split, and their places among the classes."""
    intake, source = feed_of(trained.recipe).intake, examples.source
    part, name = examples.parts[split], source if split == "train" else f"{source}, {split} split"
    labels = places_among(examples.class_names, trained.description.class_names)[part.labels]
    is_image = isinstance(part.rows, Images)
    if intake.kind != (IMAGE if is_image else SOUND):
        raise InputError(
            f"{source}: holds {'images' if is_image else 'sound'}, which {trained} does not take"
        )
    if (labels < 0).any():
        unknown = examples.class_names[part.labels[labels.argmin()]]
        advice = "If its folder holds inputs of no class, give that as --outside too"
        raise InputError(f"{source}: {unknown!r} is not one of the classes of {trained}. {advice}")
    inputs: Screened
    if intake.kind == SOUND:
        inputs = screen_sounds(
            examples.root, part.rows.paths, name, seconds=intake.longest_seconds, spans=part.rows.spans
        )
    else:
        inputs = screen_images(part.rows.with_white(intake.white), intake.cached_size, name)
    for note in inputs.notes:
        say(note)
    return inputs, labels[inputs.kept]


def score_outside(calibration: Calibration, outside: Screened, inside: Screened | None = None) -> Evaluation:
    """Set `outside` against `inside`, or without that, against the inputs that calibrate the gate."""
    trained = calibration.trained
    clauses = (overlap(trained, outside, kind).clause for kind in ("training", "noise"))
    warnings = [
        f"In --outside {outside.source}, {x}, so this is no fair test of its gate." for x in clauses if x
    ]
    return trained.keep(OUTSIDE, _outside_evaluation(calibration, outside, inside, warnings))


def _outside_evaluation(
    calibration: Calibration, outside: Screened, inside: Screened | None, warnings: list[str]
) -> Evaluation:
    trained, gate = calibration.trained, calibration.gate
    shown = trained.gate_names()
    names = {*shown, DETECTOR} if calibration.head_counts else set(shown)  # a head may count, and be no gate
    network = Network.of(trained, names)
    has_threshold = inside is None or calibration.is_possible
    calibrating = calibration.real_scores(network, names) if has_threshold else {}
    real = network.measure(inside.rows, "in_range", *names) if inside else calibrating
    others = network.measure(outside.rows, "in_range", *(name for name in names if name in real))
    shown = [name for name in shown if name in others]
    if lacking := [name for name in trained.recipe.gate_names if name not in shown and name != DETECTOR]:
        say(f"{trained}: has no data to score by {', '.join(lacking)}")

    found = Evaluation(
        {}, title=f"{outside} against {inside or calibration.inputs or 'the validation split'}"
    )
    for label, name in [("gate", gate), *((name, name) for name in shown)]:
        _add(
            found, f"{OUTSIDE}/{label}_auroc", auroc(real[name], others[name]), "" if label == name else name
        )
        found.metrics[f"{OUTSIDE}/{label}_fpr_at_95_tpr"] = fpr_at_95_tpr(real[name], others[name])
        found.details[f"inside/{name}"] = real[name].tolist()
        found.details[f"{OUTSIDE}/{name}"] = others[name].tolist()
    accepted = None
    if has_threshold:
        limits, remark = calibration.limits(calibrating), f"set to keep {100 * calibration.keep:g}%"
        accepted = others["in_range"] & limits.passed(others)
        _add(found, f"{OUTSIDE}/accepted", share(accepted), remark)
        if inside:
            _add(found, "inside/accepted", share(real["in_range"] & limits.passed(real)), remark)
    if "rates" in trained.trained_on:
        warnings = warnings + _check_bandwidth(calibration, network, outside, real[gate], found)
    found.details["warnings"] = warnings
    found.details["gate"] = [gate]
    found.details["nearest"] = _nearest(outside, others[gate], accepted)
    return found


def _add(evaluation: Evaluation, name: str, score: Score, remark: str) -> None:
    evaluation.metrics[name], evaluation.notes[name] = score.value, score.interval_text(remark)


def _check_bandwidth(
    calibration: Calibration, network: Network, outside: Screened, real: np.ndarray, found: Evaluation
) -> list[str]:
    """Sounds of another bandwidth or length are easy to refuse. Add the AUROC without that help, and warn."""
    record, gate = calibration.trained.trained_on, calibration.gate
    ours, theirs = Traits(record["rates"], record["lengths"]), Traits.of(outside.rows)
    warning = f"The sounds in {outside.source} are typically {theirs}, and the run's own {ours}."
    if theirs.exceed(ours):
        area = auroc(real, network.measure(made_like(outside.rows, ours), gate)[gate])
        _add(found, f"{OUTSIDE}/matched_gate_auroc", area, "at the run's own bandwidth and lengths")
        if found.metrics[f"{OUTSIDE}/gate_auroc"] - area.value > _TOLERATED_DROP:
            effect = f"With that difference removed, the AUROC falls to {area.value:.3f}."
            return [f"{warning} The gate relies on that. {effect}"]
    return [f"{warning} The gate may refuse them for that alone."] if ours.exceed(theirs) else []


def _nearest(outside: Screened, scores: np.ndarray, accepted: np.ndarray | None) -> list[dict[str, str]]:
    """Return pictures of the outside inputs that look most real to the gate."""

    def caption(index: int) -> str:
        if accepted is None:
            return f"{scores[index]:.3g}"
        return f"{scores[index]:.3g}, {'accepted' if accepted[index] else 'refused'}"

    rows = outside.rows
    if isinstance(rows, Arrays):  # what they show is unknown
        return []
    return [example(rows, index, caption(index)) for index in np.argsort(-scores)[:_EXAMPLES]]
