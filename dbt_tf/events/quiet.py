"""Tells quiet from sound by its level, as a gate that knows rain may accept it."""

from collections.abc import Sequence

import numpy as np

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips
from dbt_tf.deploy.prediction import Answerer, Row, rows_of

_FRAME = RATE // 40
_SILENT_DB = -90  # about the least step of 16 bits
_STEADY_DB, _STEADY_TREBLE_DB = 15, 9  # the level of rumble wavers more than that of hiss
_BELOW_TRAINING_DB = 10
_USUAL_QUIET_DB = -45.0  # for a run that kept none of its sounds


def quiet_level(sample: Sequence[np.ndarray]) -> float:
    """Return a level, in decibels, that lies well below a sample of a run's sounds."""
    peaks = [_levels(sound).max() for sound in sample if len(sound) >= _FRAME]
    return float(np.percentile(peaks, 5)) - _BELOW_TRAINING_DB if peaks else _USUAL_QUIET_DB


def rows_unless_quiet(
    windows: Sequence[np.ndarray], model: Answerer, quiet_db: float, blank: Row
) -> list[Row]:
    """Return each window's row. A quiet window gets the `blank` one, and the model never hears it."""
    heard = {number: x for number, x in enumerate(windows) if not is_quiet(x / FULL_SCALE, quiet_db)}
    rows = dict(zip(heard, rows_of(Clips(list(heard.values())), model), strict=True)) if heard else {}
    return [rows.get(number, blank) for number in range(len(windows))]


def is_quiet(window: np.ndarray, quiet_db: float) -> bool:
    """Return whether a window is both faint and steady."""
    if len(window) <= 2 * _FRAME:
        return True
    levels = _levels(window)
    if levels.max() >= max(quiet_db, _SILENT_DB + 1):
        return False
    return _rise(levels) < _STEADY_DB and _rise(_levels(np.diff(window))) < _STEADY_TREBLE_DB


def _levels(samples: np.ndarray) -> np.ndarray:
    """Return the level of each frame, in decibels."""
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return np.maximum(10 * np.log10(frames.var(axis=1, dtype=float) + 1e-20), _SILENT_DB)


def _rise(levels: np.ndarray) -> float:
    """Return how far the loudest frame is above the floor. The floor may step once, as when a fan starts."""
    step = int(np.abs(np.diff(levels)).argmax())
    sides = (side for side in (levels[:step], levels[step + 2 :]) if len(side))
    return max((side.max() - np.percentile(side, 10) for side in sides), default=0)
