"""Finds where the curve of DBT's head is high. All times are numbers of samples."""

import numpy as np


def high_stretches(
    curves: dict[int, np.ndarray], length: int, threshold: float, least_gap: int
) -> np.ndarray:
    """Return the start and the end of each stretch whose scores reach the threshold.

    Args:
        curves: The scores of windows of this `length`, by their starts.
        least_gap: A shorter dip does not end a stretch.
    """
    place = length / len(next(iter(curves.values())))
    high = np.sort(
        np.concatenate([start + place * np.flatnonzero(x >= threshold) for start, x in curves.items()])
    )
    runs = np.split(high, np.flatnonzero(np.diff(high) - place >= least_gap) + 1)
    return np.array([(run[0], run[-1] + place) for run in runs if len(run)]).reshape(-1, 2)


def longest_within(stretches: np.ndarray, start: int, end: int) -> tuple[float, float] | None:
    """Return the longest part of one stretch between `start` and `end`, if any lies there."""
    parts = stretches.clip(start, end).tolist()
    first, last = max(parts, key=lambda part: part[1] - part[0], default=(0, 0))
    return (first, last) if first < last else None
