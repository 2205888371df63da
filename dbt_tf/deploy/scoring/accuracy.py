"""A trained classifier's accuracy on new labelled data."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import SPLITS, TEST, TRAIN, VALIDATION, Examples
from dbt_tf.data.formats.images import Images
from dbt_tf.data.layouts import list_data
from dbt_tf.data.own import places_among
from dbt_tf.data.screening import Screened, screen_images, screen_sounds
from dbt_tf.deploy.inputs import open_labelled
from dbt_tf.deploy.options import Tests, path_of
from dbt_tf.deploy.overlap import unseen
from dbt_tf.deploy.scoring.timelines import timeline_scores
from dbt_tf.deploy.thresholds import as_asked
from dbt_tf.evaluation.classification import accuracies, confusion, recall_lines
from dbt_tf.evaluation.statistics import share
from dbt_tf.recipes.recipe import ImageRecipe, SpeakerRecipe
from dbt_tf.runs.finished import Evaluation
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

NAME = "labelled"


def score_labelled(trained: Trained, tests: Tests) -> Evaluation:
    """Score the data's test split, or without one its validation split, or else all of it."""
    class_names, stretches = trained.description.class_names, None
    if isinstance(tests.labelled, str | os.PathLike):
        examples = _listed(path_of(tests.labelled), tests)
        split = next(split for split in (TEST, VALIDATION, TRAIN) if examples.count(split))
        inputs, labels = _open_files(trained, examples, SPLITS[split])
        if examples.spans is not None:
            stretches = np.flatnonzero(examples.splits == split)[inputs.kept]
    else:
        inputs, labels = open_labelled(tests.labelled, trained.recipe, class_names)
    new, warnings = unseen(trained, inputs, "--labelled")
    inputs, labels = inputs.select(new), labels[new]
    title = f"{inputs.source} ({len(labels):,} {'files' if stretches is None else 'stretches'})"
    say(title)

    network, classes = as_asked(trained, tests.gate), len(class_names)
    measured = network.measure(inputs.rows, "logits", "in_range", *filter(None, [network.gate]))
    logits = measured["logits"]
    scores = accuracies(NAME, logits, labels, classes)
    if network.gate and network.threshold is not None:
        accepted = measured["in_range"] & (measured[network.gate] >= network.threshold)
        scores[f"{NAME}/accepted"] = share(accepted)
        if accepted.any():
            scores[f"{NAME}/accuracy_of_accepted"] = share((logits.argmax(axis=1) == labels)[accepted])
    if stretches is not None:
        timelines = timeline_scores(trained, network, examples, stretches[new])
        scores |= {f"{NAME}/{name}": score for name, score in timelines.items()}
    evaluation = Evaluation(
        {name: score.value for name, score in scores.items()},
        {name: score.interval_text() for name, score in scores.items()},
        {
            "recalls": recall_lines(NAME, class_names, confusion(logits, labels, classes)),
            "warnings": warnings,
        },
        title,
    )
    return trained.kept(NAME, evaluation)


def _listed(source: Path, tests: Tests) -> Examples:
    outside = tests.outside
    passed_over = (path_of(outside),) if isinstance(outside, str | os.PathLike) else ()
    examples = list_data(source, replace(tests.choices, passed_over=passed_over))
    for note in (f"Layout: {examples.layout}.", *examples.notes, *examples.warnings):
        say(note)
    return examples


def _open_files(trained: Trained, examples: Examples, split: str) -> tuple[Screened, np.ndarray]:
    """Return the readable files of a split, and their places among the classes."""
    recipe, source = trained.recipe, examples.source
    part, name = examples.parts[split], source if split == "train" else f"{source}, {split} split"
    labels = places_among(examples.class_names, trained.description.class_names)[part.labels]
    is_image = isinstance(part.rows, Images)
    if not isinstance(recipe, ImageRecipe if is_image else SpeakerRecipe):
        raise InputError(
            f"{source}: holds {'images' if is_image else 'sound'}, which {trained} does not take"
        )
    if (labels < 0).any():
        unknown = examples.class_names[part.labels[labels.argmin()]]
        advice = "If its folder holds inputs of no class, give that as --outside too"
        raise InputError(f"{source}: {unknown!r} is not one of the classes of {trained}. {advice}")
    inputs: Screened
    if isinstance(recipe, SpeakerRecipe):
        inputs = screen_sounds(
            examples.root, part.rows.paths, name, seconds=recipe.longest_seconds, spans=part.rows.spans
        )
    else:
        inputs = screen_images(part.rows.with_white(recipe.white), recipe.cached_size, name)
    for note in inputs.notes:
        say(note)
    return inputs, labels[inputs.kept]
