"""Finds sounds whose classes differ only above 8 kHz, as bats' do. At 16 kHz, no model could learn them.

The test needs about 10 files of each class, and passes classes that also differ below 8 kHz, if only by their
recording sites. It has met only synthetic bats.
"""

import math

import numpy as np
from scipy.signal import welch
from scipy.stats import beta

from dbt_tf.data.examples import TRAIN, Examples
from dbt_tf.data.formats.audio import RATE, SoundFiles
from dbt_tf.utils.errors import InputError

_MOST_CLASSES, _FILES_PER_CLASS, _SECONDS = 20, 20, 10
_MAX_ORDINARY_RATE = 48_000
_HEARD = RATE // 2
_BAND_EDGES = _HEARD * 2 ** (np.arange(-24, 20) / 4)  # quarter octaves, in Hz
_SILENCE = 1e-14  # the power per Hz of rounding to 16 bits, roughly


def check_pitch(examples: Examples) -> list[str]:
    """Refuse recordings of ultrasound that would lose their classes. At ordinary rates, return a warning."""
    sounds = examples.inputs
    if not isinstance(sounds, SoundFiles):
        return []
    rows = _some_of_each_class(examples)
    rates = np.array([sounds.rate(row) for row in rows])
    rate = int(np.quantile(rates, 0.5, method="lower"))
    edges = _BAND_EDGES[rate / 2 >= _BAND_EDGES]
    if edges[-1] <= _HEARD:
        return []
    rows = rows[rates >= rate]
    levels = np.array([_band_levels(sounds, row, edges) for row in rows])
    is_heard = edges[1:] <= _HEARD
    levels -= np.median(levels[:, is_heard], axis=1, keepdims=True)  # the recorder's gain
    labels = examples.labels[rows]
    # A false alarm would stop a good run, so slight evidence counts below, and only strong evidence above.
    if _differ(levels[:, is_heard], labels, 0.2, 1e-2) or not _differ(
        levels[:, ~is_heard], labels, 0.4, 1e-5
    ):
        return []
    times = math.ceil(rate / RATE)
    problem = (
        f"{examples.source}: the classes' spectra differ only above {_HEARD // 1000} kHz, which is lost when "
        f"these sounds of {rate / 1000:g} kHz are read at {RATE // 1000} kHz. "
        f"Slow every file down {times} times, also those to predict: "
        f"`x, rate = soundfile.read(old); soundfile.write(new, x, rate // {times})`."
    )
    if rate > _MAX_ORDINARY_RATE:
        raise InputError(
            f"{problem} To train on the low sound alone, resample the files to {RATE // 1000} kHz"
        )
    return [problem]


def _some_of_each_class(examples: Examples) -> np.ndarray:
    rng = np.random.default_rng(0)
    train = rng.permutation(np.flatnonzero(examples.splits == TRAIN))
    classes = rng.permutation(np.unique(examples.labels[train]))[:_MOST_CLASSES]
    return np.concatenate([train[examples.labels[train] == label][:_FILES_PER_CLASS] for label in classes])


def _band_levels(sounds: SoundFiles, row: int, edges: np.ndarray) -> np.ndarray:
    """Return the logarithm of a sound's mean power in each band, at the file's own rate."""
    rate = sounds.rate(row)
    samples = sounds.read_frames(row, 0, _SECONDS * rate).samples
    window = rate // 20  # resolves the narrowest band
    hertz, power = welch(np.pad(samples, (0, max(window - len(samples), 0))), rate, nperseg=window)
    total, bins = (np.histogram(hertz, edges, weights=x)[0] for x in (power.astype(float), None))
    return np.log(total / bins + _SILENCE)


def _differ(levels: np.ndarray, labels: np.ndarray, least_share: float, significance: float) -> bool:
    """Return whether the class explains that share of some band's variance, by a one-way ANOVA."""
    classes = np.unique(labels)
    within = sum(levels[labels == label].var(axis=0) * np.mean(labels == label) for label in classes)
    share = ((levels.var(axis=0) - within) / (levels.var(axis=0) + 1e-6)).max()
    p_value = beta.sf(share, (len(classes) - 1) / 2, (len(labels) - len(classes)) / 2)
    return bool(share > least_share and p_value * levels.shape[1] < significance)
