"""Tries the weighted mean against the plain one on the same folds, and decides which a frozen run keeps."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from dbt_tf.data import splits
from dbt_tf.data.examples import TRAIN, Rows
from dbt_tf.data.formats.audio import RATE, Sounds
from dbt_tf.data.made_scenes import as_events
from dbt_tf.data.noise.mixing import UnderNoise
from dbt_tf.evaluation.statistics import Score, paired_gain, share
from dbt_tf.runs.measurements import EVENTS, PLAIN_MEAN, WEIGHTED_MEAN, Head
from dbt_tf.training.features import Features
from dbt_tf.training.linear_probe import FoldClassifiers, in_folds
from dbt_tf.training.place_heads import FOLDS, Pool
from dbt_tf.training.weighted_features import PLAIN, WeightedFeatures

_LEAST_NOISE, _MOST_NOISE = 20, 200  # that tests the gate
_MOST_UNDER_NOISE = 200
_MOST_LEAD = RATE // 4  # of noise alone, before and after a sound


@dataclass(frozen=True)
class Trial:
    """The mean that a run goes on with.

    Args:
        head: The head on places, if its weighted mean is kept.
        probes: Further inputs that set or test the gate, by their kind.
        classifiers: Those of the task's folds, if they have been fitted.
        scores: What the weighted mean gained, whether it is kept or not.
        pictures: Where the head looks.
    """

    features: Features
    head: Head | None = None
    probes: dict[str, Rows] = field(default_factory=dict)
    classifiers: FoldClassifiers | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    pictures: list[dict[str, str]] = field(default_factory=list)


def tried(plain: Features) -> Trial:
    """Return the weighted mean for sounds and for one class. Other images get it if the folds show a gain."""
    task, train = plain.task, plain.task.data.train
    if not task.recipe.has_places or task.noise is None or len(task.noise.train) < 2:
        return Trial(plain)
    folds = splits.folds(task.data, FOLDS) if task.folds is None else task.folds
    real, noise = (
        Pool(train.rows, np.where(folds < 0, -1, folds % FOLDS)),
        Pool.in_stretches(task.noise.train),
    )
    if (neighbours := task.noise.neighbours) is not None:
        # A head that had learnt only the gaps of a recording would refuse its events too.
        own, others = real.folds[neighbours], np.flatnonzero(neighbours < 0)
        own[others] = Pool.in_stretches(noise.rows.select(others)).folds
        noise = noise._replace(folds=own)
    features = WeightedFeatures(plain, real, noise)

    classifiers, scores = None, {}
    if task.classes > 1 and (folds >= 0).any():
        classifiers, without = in_folds(features, folds), in_folds(features, folds, PLAIN)
        groups = None if task.data.groups is None else task.data.groups[task.data.splits == TRAIN]
        rows = np.flatnonzero(folds >= 0)
        scores = _compared(classifiers.hits(), without.hits(), groups, rows)
        if isinstance(train.rows, Sounds):
            rows = rows[
                np.random.default_rng(0).permutation(len(rows))[: min(len(rows) // 2 + 1, _MOST_UNDER_NOISE)]
            ]
            noisy = features.of(_under_noise(real, rows, noise), "noisy", ["features", PLAIN])
            hits = classifiers.hits(rows, noisy["features"]), without.hits(rows, noisy[PLAIN])
            scores |= _compared(*hits, groups, rows, "_in_noise")
        gain = scores[f"{WEIGHTED_MEAN}/gain"]
        if features.looking.must_gain and gain.value <= (gain.margin or 0) / 2:  # about one standard error
            features.use_plain_mean()
            return Trial(features, classifiers=without, scores=scores)

    tests = noise.some(int(np.clip(len(train.labels) // 4, _LEAST_NOISE, _MOST_NOISE))).rows
    probes, shown = {"noise": tests}, (task.data.validation or train).rows
    if task.makes_scenes:
        probes[EVENTS] = as_events(cast(Sounds, shown), cast(Sounds, noise.rows))
    return Trial(features, features.head(), probes, classifiers, scores, features.pictures(shown))


def _under_noise(real: Pool, rows: np.ndarray, noise: Pool) -> UnderNoise:
    """Return these sounds, each under equally loud noise that the head of its fold has not learnt."""
    assert isinstance(real.rows, Sounds)
    assert isinstance(noise.rows, Sounds)
    rng, sounds = np.random.default_rng(0), real.rows.select(rows)
    chosen = np.array([noise.one_near(fold, rng) for fold in real.folds[rows]])
    leads = np.minimum(sounds.lengths // 2, _MOST_LEAD)
    return UnderNoise(sounds, noise.rows.select(chosen), np.zeros(len(rows)), np.column_stack([leads, leads]))


def _compared(
    hits: np.ndarray, plain_hits: np.ndarray, groups: np.ndarray | None, rows: np.ndarray, ending: str = ""
) -> dict[str, Score]:
    return {
        f"{WEIGHTED_MEAN}/accuracy{ending}": share(hits),
        f"{PLAIN_MEAN}/accuracy{ending}": share(plain_hits),
        f"{WEIGHTED_MEAN}/gain{ending}": paired_gain(
            hits, plain_hits, None if groups is None else groups[rows]
        ),
    }
