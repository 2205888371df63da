"""A finished classifier's accuracy on new labelled data."""

import numpy as np

from dbt_tf.data.datasets.listing import Listing
from dbt_tf.data.datasets.splits import number
from dbt_tf.evaluation.classification import accuracies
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
    labels = number(listing.labels, run.class_names)
    if len(unknown := listing.labels[labels < 0]):
        raise InputError(f"{listing.path}: {unknown[0]!r} is not one of the classes of {run.path}")
    screened = listing.screen(run.recipe.cached_size)
    labels = labels[screened.kept]
    title = f"{listing.path}{'' if split == 'train' else f', {split} split'} ({len(labels):,} files)"
    say(title)

    def evaluate() -> Evaluation:
        scores = accuracies(NAME, run.predictor()(screened.rows)["outputs"], labels, len(run.class_names))
        metrics = {name: score.value for name, score in scores.items()}
        return Evaluation(
            metrics, {name: score.interval_text() for name, score in scores.items()}, title=title
        )

    return run.remembered(NAME, digest(*screened.digests, labels.astype("<i4")), evaluate)
