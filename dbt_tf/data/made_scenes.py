"""Clips as `predict` meets them in a recording. They come without one, so they are laid on noise."""

import numpy as np

from dbt_tf.data.formats.audio import RATE, Sounds
from dbt_tf.data.noise.mixing import UnderNoise, bed_of, gain

_NOISE_DECIBELS, _FAINT_DECIBELS = (-35, -10), (-50, -30)  # against the clips
_GAPS = (0.25, 4)  # in lengths of the usual clip
_PAUSE_DECIBELS = -20  # against a clip's loudest moment
_MOMENT = RATE // 50
_MOST_EVENTS = 100
_MARGIN, _SLACK = 0.25, 0.1  # of the usual clip's length, at either end


def made_scene(
    clips: Sounds, noise: np.ndarray, length: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a scene in which some of the clips follow each other, on the noise.

    Two masks follow its samples: which are real, and which lie in a gap. A pause within a clip is neither.
    """
    samples, is_real, is_gap = np.zeros(length, np.float32), np.zeros(length, bool), np.ones(length, bool)
    usual, levels = max(np.median(clips.lengths), _MOMENT), []
    start = int(rng.integers(min(usual, length // 2)))
    while start < length:
        clip = clips.read(int(rng.integers(len(clips))), count=length)
        part = slice(start, start + len(clip))
        samples[part], is_real[part] = clip[: length - start], _is_loud(clip)[: length - start]
        is_gap[part] = False
        levels.append(clip.std())
        start = part.stop + round(usual * np.exp(rng.uniform(*np.log(_GAPS))))
    bed = bed_of(noise, length, np.median(levels) * gain(rng.uniform(*_NOISE_DECIBELS)))
    return samples + bed, is_real, is_gap


def as_events(clips: Sounds, noise: Sounds) -> Sounds:
    """Return some of the clips as an event is cut: with uneven margins, and on faint noise."""
    rng, usual = np.random.default_rng(0), np.median(clips.lengths)
    some = clips.select(rng.permutation(len(clips))[:_MOST_EVENTS])
    margins = _MARGIN * usual + rng.uniform(-1, 1, (len(some), 2)) * (_SLACK * usual + _MOMENT)
    return UnderNoise(
        some,
        noise.select(rng.integers(len(noise), size=len(some))),
        rng.uniform(*_FAINT_DECIBELS, len(some)),
        np.maximum(margins, -some.lengths[:, None] / 3).astype(np.int64),
    )


def _is_loud(clip: np.ndarray) -> np.ndarray:
    power = np.convolve(np.square(clip), np.ones(min(_MOMENT, len(clip))), "same")
    return power > power.max() * gain(_PAUSE_DECIBELS) ** 2
