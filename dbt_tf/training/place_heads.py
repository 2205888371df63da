"""Fits the heads of `gating.places`: one for each fold, so that no file meets a head that has learnt it.

The tokens come from a sample of the files, so the memory does not grow with their number. Sounds are
also learnt in scenes, real or made, or the head would never have heard one start or end.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from dbt_tf.backbones.blocks import PLACE_WEIGHTS
from dbt_tf.data.examples import Examples, Rows
from dbt_tf.data.formats.audio import RATE, Clips, SoundFiles, Sounds
from dbt_tf.data.made_scenes import made_scene
from dbt_tf.data.noise.generated import generated_like
from dbt_tf.data.noise.mixing import Amplified, gain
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
_MADE_SCENES = 50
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

    def one_near(self, fold: int, rng: np.random.Generator) -> int:
        """Return a random row of the fold. A fold may have none, and then the nearest one serves."""
        distances = np.abs(self.folds - fold)
        return int(rng.choice(np.flatnonzero(distances == distances.min())))


class _Places(NamedTuple):
    """Tokens in shape (inputs, places, width), with each input's fold."""

    tokens: np.ndarray
    folds: np.ndarray

    def outside(self, fold: int) -> np.ndarray:
        return self.tokens[self.folds != fold] if (self.folds != fold).any() else self.tokens


_Moments = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]  # tokens, their folds, and which are real


def fold_heads(plain: Features, looking: Looking, split: int | str, real: Pool, noise: Pool) -> np.ndarray:
    """Return the weights of each fold's head at a split of the plain backbone."""
    task, recipe, graph = plain.task, plain.task.recipe, flatten(functional_graph(plain.backbone))
    tokens, weights = cut_at(graph, split)[0], cut_at(graph, PLACE_WEIGHTS)[0]
    length = 0
    if isinstance(real.rows, Sounds):
        assert isinstance(recipe, SpeakerRecipe)
        assert task.noise is not None
        most = int(np.clip(_MOST_SECONDS * RATE / np.median(real.rows.lengths), _LEAST_SOUNDS, _MOST_SOUNDS))
        pools = [real.some(most), noise.some(most)]
        if (neighbours := task.noise.neighbours) is not None:
            # Other noise is a kind of its own, or hours of gaps would drown a few clips of it.
            kinds = (np.flatnonzero(x) for x in (neighbours >= 0, neighbours < 0) if x.any())
            pools[1:] = (noise.select(kind).some(most) for kind in kinds)
        if task.knows_gaps or task.makes_scenes:
            length = scene_length(real.rows.lengths, recipe.longest_seconds)
            pools = list(map(_at_other_levels, pools))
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
        if length:
            inside, between = _sides(
                _in_made_scenes(run.batches, real, noise, length)
                if task.makes_scenes
                else _in_scenes(run.batches, real.some(most), length, task.data, real.folds)
            )
            reals, noises = [own, inside], [*noises, between]
        heads = []
        for fold in with_progress(range(FOLDS), FOLDS, "fitting DBT's head"):
            sides = ([kind.outside(fold) for kind in side] for side in (reals, noises))
            heads.append(fit_on_places(*sides, refits=looking.refits, seed=recipe.seed))
        return {"heads": np.array(heads, np.float32)}

    return plain.kept(fitted, *(digest(x.rows.fingerprint(), x.folds) for x in pools))["heads"]


def _in_scenes(batches: Callable, some: Pool, length: int, data: Examples, folds: np.ndarray) -> _Moments:
    """Yield the moments around some stretches. Each has the fold of its nearest stretch."""
    scenes = scenes_around(cast(SoundFiles, some.rows), length)
    sounds, numbers = _at_other_levels(Pool(scenes, np.arange(len(scenes))))
    for number, ((tokens,), (weights,)) in zip(numbers, batches(sounds), strict=True):
        is_labelled, nearest = moments_of(scenes, number, len(tokens), data)
        kept = (nearest >= 0) & (weights[:, 0] > 0)
        yield tokens[kept], folds[nearest[kept]], is_labelled[kept]


def _in_made_scenes(batches: Callable, clips: Pool, noise: Pool, length: int) -> _Moments:
    """Yield the moments of some scenes, each of which is made of the clips and the noise of one fold."""
    rng = np.random.default_rng(0)
    for fold in clips.select(np.resize(rng.permutation(len(clips.rows)), _MADE_SCENES)).folds:
        own = cast(Sounds, clips.select(np.flatnonzero(clips.folds == fold)).rows)
        background = cast(Sounds, noise.rows).read(noise.one_near(fold, rng), count=length)
        samples, is_real, is_gap = made_scene(own, background, length, rng)
        (((tokens,), _),) = batches(Clips([samples * gain(rng.uniform(-_DECIBELS, _DECIBELS))]))
        times = np.arange(len(tokens)) * length // len(tokens)
        kept = (is_real | is_gap)[times]
        yield tokens[kept], np.full(kept.sum(), fold), is_real[times][kept]


def _sides(moments: _Moments) -> list[_Places]:
    """Return the real moments, and those between them."""
    parts = [(tokens[:, None].astype(np.float16), folds, is_real) for tokens, folds, is_real in moments]
    tokens, folds, is_real = map(np.concatenate, zip(*parts, strict=True))
    return [_Places(tokens[side], folds[side]) for side in (is_real, ~is_real)]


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
