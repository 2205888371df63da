"""A finished classifier's accuracy on new labelled data."""

from __future__ import annotations

import numpy as np

from dbt_tf.data.images import digest
from dbt_tf.data.inputs import held_size
from dbt_tf.data.own.source import Source
from dbt_tf.data.own.splits import number
from dbt_tf.errors import InputError
from dbt_tf.progress import say
from dbt_tf.scoring.run import Evaluation, Run
from dbt_tf.tasks.task import accuracies
from dbt_tf.training.recipe import SpeakerRecipe

NAME = "labelled"


def score_labelled(run: Run, source: Source) -> Evaluation:
    """Of data with splits, scores the test split, or without one the validation split."""
    if source.is_sound != isinstance(run.recipe, SpeakerRecipe):
        raise InputError(
            f"{source.path}: holds {'sound' if source.is_sound else 'images'}, which {run.path} does not take"
        )
    split = next(name for name in ("test", "validation", "train") if name in source.splits)
    source = source.select(np.flatnonzero(source.splits == split))
    labels = number(source.labels, run.class_names)
    if len(unknown := source.labels[labels < 0]):
        raise InputError(f"{source.path}: {unknown[0]!r} is not one of the classes of {run.path}")
    screened = source.screen(held_size(run.recipe))
    labels = labels[screened.kept]
    title = f"{source.path}{'' if split == 'train' else f', {split} split'} ({len(labels):,} files)"
    say(title)

    def evaluate() -> Evaluation:
        scores = accuracies(NAME, run.predictor().backbone(screened.rows), labels, len(run.class_names))
        metrics = {name: score.value for name, score in scores.items()}
        return Evaluation(
            metrics, {name: score.interval_text() for name, score in scores.items()}, title=title
        )

    return run.remembered(NAME, digest(*screened.digests, labels.astype("<i4")), evaluate)
