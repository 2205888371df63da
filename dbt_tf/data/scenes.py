"""Labelled stretches as `predict` meets them: amid the rest of their recordings, and not exactly cut.

A scene is an excerpt of a recording, with whatever stretches and gaps it holds.
"""

from typing import NamedTuple

import numpy as np

from dbt_tf.data.examples import TRAIN, Examples
from dbt_tf.data.formats.audio import RATE, SoundFiles, header_length

LEAST_SCENE = 2 * RATE
_SLACK = 0.3  # of a stretch's length, at either end


class Moments(NamedTuple):
    """Whether each moment `is_labelled`, and its `nearest` stretch: a training row, or -1 for any other."""

    is_labelled: np.ndarray
    nearest: np.ndarray


def scene_length(lengths: np.ndarray, longest_seconds: int) -> int:
    """Return the number of samples in a scene, for a run whose stretches have these lengths."""
    return int(min(max(np.median(lengths), LEAST_SCENE), longest_seconds * RATE))


def scenes_around(stretches: SoundFiles, length: int) -> SoundFiles:
    """Return a scene for each stretch, in which that lies at a random place."""
    assert stretches.spans is not None
    rng, seconds = np.random.default_rng(0), length / RATE
    starts = rng.uniform(*stretches.spans.T) - rng.uniform(0, seconds, len(stretches))
    starts = starts.clip(0, np.maximum(_ends(stretches) - seconds, 0))
    return _cut(stretches, starts, starts + seconds)


def moments_of(scenes: SoundFiles, index: int, count: int, examples: Examples) -> Moments:
    """Return what the labels say of `count` evenly spaced moments of one scene."""
    assert scenes.spans is not None
    assert examples.spans is not None
    rows = np.flatnonzero(np.array(examples.paths) == scenes.paths[index])
    start, end = scenes.spans[index]
    times = np.linspace(start, end, count, endpoint=False)[:, None]
    distances = np.maximum(examples.spans[rows, 0] - times, times - examples.spans[rows, 1])
    nearest, trains = rows[distances.argmin(axis=1)], examples.splits == TRAIN
    return Moments(distances.min(axis=1) <= 0, np.where(trains, np.cumsum(trains) - 1, -1)[nearest])


def loosely_cut(stretches: SoundFiles) -> SoundFiles:
    """Return the stretches with each end moved at random, as no event is found more exactly."""
    assert stretches.spans is not None
    moves = np.random.default_rng(0).uniform(-_SLACK, _SLACK, stretches.spans.shape)
    return _cut(stretches, *(stretches.spans + moves * stretches.lengths[:, None] / RATE).T)


def _cut(stretches: SoundFiles, starts: np.ndarray, ends: np.ndarray) -> SoundFiles:
    spans = np.column_stack([starts.clip(0), np.minimum(ends, _ends(stretches))])
    lengths = (np.diff(spans)[:, 0] * RATE).round().astype(np.int64)
    return SoundFiles(stretches.root, stretches.paths, lengths, spans)


def _ends(stretches: SoundFiles) -> np.ndarray:
    """Return the second at which each one's recording ends."""
    seconds = {path: header_length(stretches.root / path) / RATE for path in set(stretches.paths)}
    return np.array([seconds[path] for path in stretches.paths])
