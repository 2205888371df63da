"""A finished classifier's accuracy on new labelled data."""

import numpy as np

from dbt_tf.data.layouts.entries import Listing
from dbt_tf.data.splits import number
from dbt_tf.deploy.inputs import Inputs
from dbt_tf.deploy.overlap import seen
from dbt_tf.evaluation.classification import accuracies, confusion, recall_lines
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.runs.finished import Evaluation, Run
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

NAME = "labelled"


def score_labelled(run: Run, listing: Listing) -> Evaluation:
    """Of data with splits, scores the test split, or without one the validation split."""
    if listing.is_sound != isinstance(run.recipe, SpeakerRecipe):
        kind = "sound" if listing.is_sound else "images"
        raise InputError(f"{listing.path}: holds {kind}, which {run.path} does not take")
    split = next(name for name in ("test", "validation", "train") if name in listing.splits)
    listing = listing.select(np.flatnonzero(listing.splits == split))
    labels, classes = number(listing.labels, run.class_names), len(run.class_names)
    if len(unknown := listing.labels[labels < 0]):
        raise InputError(f"{listing.path}: {unknown[0]!r} is not one of the classes of {run.path}")
    screened = listing.screen(run.recipe.cached_size, getattr(run.recipe, "longest_seconds", None))
    labels = labels[screened.kept]
    title = f"{listing.path}{'' if split == 'train' else f', {split} split'} ({len(labels):,} files)"
    say("\n".join([*screened.notes, title]))
    trained, clause = seen(run, Inputs(title, screened.rows, [], screened.marks))

    def evaluate() -> Evaluation:
        logits = run.predictor()(screened.rows)["outputs"]
        scores = accuracies(NAME, logits, labels, classes)
        if clause and not trained.all():
            scores |= accuracies(f"{NAME}/other_files", logits[~trained], labels[~trained], classes)
        details = {
            "recalls": recall_lines(NAME, run.class_names, confusion(logits, labels, classes)),
            "warnings": [f"In {listing.path}, {clause}, which flatters the score."] if clause else [],
        }
        metrics = {name: score.value for name, score in scores.items()}
        return Evaluation(metrics, {x: score.interval_text() for x, score in scores.items()}, details, title)

    return run.remembered(NAME, digest(*screened.digests, labels.astype("<i4"), trained), evaluate)
