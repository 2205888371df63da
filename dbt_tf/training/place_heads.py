"""Fits the heads of `gating.places`: one for each fold, so that no file meets a head that has learnt it.

The tokens come from a sample of the files, so the memory does not grow with their number. Stretches of
recordings are also learnt in their `scenes`, or the head would never have heard one start or end.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from dbt_tf.backbones.blocks import PLACE_WEIGHTS
from dbt_tf.data.examples import Examples, Rows
from dbt_tf.data.formats.audio import RATE, SoundFiles, Sounds
from dbt_tf.data.noise.generated import Amplified, generated_like
from dbt_tf.data.scenes import moments_of, scene_length, scenes_around
from dbt_tf.gating.feeds import runner
from dbt_tf.gating.places import PLACES_IN_A_FIT, Looking, fit_on_places
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, functional_graph
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.runs.measurements import Named
from dbt_tf.training.features import Features
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import with_progress

FOLDS = 5

_LEAST_SOUNDS, _MOST_SOUNDS, _MOST_SECONDS = 50, 200, 300  # of each kind
_DECIBELS = 15
_MOST_REAL_VALUES, _MOST_NOISE_VALUES = 40_000_000, 20_000_000  # in the tokens of images


class Pool(NamedTuple):
    """Some inputs with their folds. One of the fold -1 is learnt by every head."""

    rows: Rows
    folds: np.ndarray

    @classmethod
    def in_stretches(cls, rows: Rows) -> "Pool":
        """Neighbours share a fold, so that it meets folders and recordings that its head did not."""
        return cls(rows, np.arange(len(rows)) * FOLDS // len(rows))

    def select(self, indices: np.ndarray) -> "Pool":
        return Pool(self.rows.select(indices), self.folds[indices])

    def some(self, most: int) -> "Pool":
        return self.select(np.linspace(0, len(self.rows) - 1, min(most, len(self.rows))).round().astype(int))


class _Places(NamedTuple):
    """Tokens in shape (inputs, places, width), with each input's fold."""

    tokens: np.ndarray
    folds: np.ndarray

    def outside(self, fold: int) -> np.ndarray:
        return self.tokens[self.folds != fold] if (self.folds != fold).any() else self.tokens


def fold_heads(plain: Features, looking: Looking, split: int | str, real: Pool, noise: Pool) -> np.ndarray:
    """Return the weights of each fold's head at a split of the plain backbone."""
    task, recipe, graph = plain.task, plain.task.recipe, flatten(functional_graph(plain.backbone))
    tokens, weights = cut_at(graph, split)[0], cut_at(graph, PLACE_WEIGHTS)[0]
    scenes = None
    if isinstance(real.rows, Sounds):
        assert isinstance(recipe, SpeakerRecipe)
        assert task.noise is not None
        most = int(np.clip(_MOST_SECONDS * RATE / np.median(real.rows.lengths), _LEAST_SOUNDS, _MOST_SOUNDS))
        pools = [real.some(most), noise.some(most)]
        if (neighbours := task.noise.neighbours) is not None:
            length = scene_length(real.rows.lengths, recipe.longest_seconds)
            scenes = scenes_around(cast(SoundFiles, pools[0].rows), length)
            # Other noise is a kind of its own, or hours of gaps would drown a few clips of it.
            kinds = (np.flatnonzero(x) for x in (neighbours >= 0, neighbours < 0) if x.any())
            pools = [_at_other_levels(x.some(most)) for x in (real, *map(noise.select, kinds))]
        if not task.noise.is_generated:  # a few kinds of real noise would leave the others unknown
            generated = generated_like(real.rows, recipe.longest_seconds)
            pools.append(Pool.in_stretches(generated).some(most // 2))
    else:
        values = math.prod(length or 1 for length in tokens.shape)
        pools = [real.some(_MOST_REAL_VALUES // values), noise.some(_MOST_NOISE_VALUES // values)]

    def fitted() -> Named:
        early = graph.until([tokens, weights])
        run = runner(recipe, lambda inputs: early([inputs], training=False))
        own, *noises = (_Places(_places(run.batches, x.rows, bool(looking.refits)), x.folds) for x in pools)
        reals = [own]
        if scenes is not None:
            inside, between = _in_scenes(run.batches, scenes, task.data, real.folds)
            reals, noises = [own, inside], [*noises, between]
        heads = []
        for fold in with_progress(range(FOLDS), FOLDS, "fitting DBT's head"):
            sides = ([kind.outside(fold) for kind in side] for side in (reals, noises))
            heads.append(fit_on_places(*sides, refits=looking.refits, seed=recipe.seed))
        return {"heads": np.array(heads, np.float32)}

    return plain.kept(fitted, *(digest(x.rows.fingerprint(), x.folds) for x in pools))["heads"]


def _in_scenes(batches: Callable, scenes: SoundFiles, data: Examples, folds: np.ndarray) -> list[_Places]:
    """Return the moments inside the stretches, and those between. Each has its nearest stretch's fold."""
    sounds, numbers = _at_other_levels(Pool(scenes, np.arange(len(scenes))))
    parts = []
    for number, ((tokens,), (weights,)) in zip(numbers, batches(sounds), strict=True):
        is_labelled, nearest = moments_of(scenes, number, len(tokens), data)
        kept = (nearest >= 0) & (weights[:, 0] > 0)
        parts.append((tokens[kept, None].astype(np.float16), folds[nearest[kept]], is_labelled[kept]))
    tokens, folds, is_labelled = map(np.concatenate, zip(*parts, strict=True))
    return [_Places(tokens[side], folds[side]) for side in (is_labelled, ~is_labelled)]


def _at_other_levels(pool: Pool) -> Pool:
    """Return sounds made louder or fainter, as a field recording's level tells only where it was made."""
    rows = np.resize(np.arange(len(pool.rows)), min(2 * len(pool.rows), _MOST_SOUNDS))
    decibels = np.random.default_rng(len(rows)).uniform(-_DECIBELS, _DECIBELS, len(rows))
    return Pool(Amplified(cast(Sounds, pool.rows.select(rows)), decibels), pool.folds[rows])


def _places(batches: Callable, rows: Rows, keep_all: bool) -> np.ndarray:
    """Return the tokens of all of each input's places, or of some that are drawn by their weights."""
    rng, found = np.random.default_rng(0), []
    count = math.ceil(PLACES_IN_A_FIT * FOLDS / (FOLDS - 1) / len(rows))
    for batch in batches(rows):
        for tokens, weights in zip(*batch, strict=True):
            chances = weights[:, 0].astype(float) / weights.sum(dtype=float)
            chosen = chances > 0 if keep_all else rng.choice(len(tokens), count, p=chances)
            found.append(tokens[chosen].astype(np.float16))
    return np.stack(found)
