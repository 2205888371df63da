"""Scores the events that `predict` gives for recordings against their labelled stretches."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import gamma

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.audio import RATE, header_length
from dbt_tf.data.own import places_among
from dbt_tf.deploy.scoring import score_classifier
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.events.prediction import TimedPrediction
from dbt_tf.events.windows import card_with_windows
from dbt_tf.gating.network import Network
from dbt_tf.options import Tests
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained


def score_with_events(trained: Trained, tests: Tests) -> list[Evaluation]:
    """Score a classifier of sounds. Labelled stretches also score the events that it finds."""
    return score_classifier(trained, tests, timeline_scores)


def match_events(
    stretches: ArrayLike, labels: ArrayLike, rows: ArrayLike, answers: ArrayLike
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which of one recording's stretches are found, and which rows are false alarms.

    A stretch is found if a row with its label overlaps it in time. A false alarm overlaps no stretch, so a
    row with the wrong label is neither. Spans that only touch do not overlap.

    Args:
        stretches: The start and the end of each labelled stretch, whose classes are `labels`.
        rows: The start and the end of each predicted event, whose classes are `answers`.
    """
    starts, ends = np.reshape(rows, (-1, 2)).T
    answers = np.asarray(answers)
    found, is_false_alarm = [], np.ones(len(starts), bool)
    for (start, end), label in zip(np.reshape(stretches, (-1, 2)), np.asarray(labels), strict=True):
        overlaps = (starts < end) & (ends > start)
        found.append(label in answers[overlaps].tolist())
        is_false_alarm &= ~overlaps
    return np.array(found, bool), is_false_alarm


def rate(count: int, hours: float) -> Score:
    """Return a count per hour, with the exact interval of a Poisson count."""
    low, high = gamma.ppf(0.025, count) if count else 0, gamma.ppf(0.975, count + 1)
    return Score(count / hours, (float(low / hours), float(high / hours)))


def timeline_scores(
    trained: Trained, network: Network, examples: Examples, scored: np.ndarray
) -> dict[str, Score]:
    """Return the share of the `scored` rows' events that are found, and their recordings' false alarms."""
    card, class_names = card_with_windows(trained), trained.description.class_names
    assert examples.spans is not None
    paths, labels = np.array(examples.paths), places_among(examples.class_names, class_names)[examples.labels]
    is_found, false_alarms, hours = np.zeros(len(examples), bool), 0, 0.0
    for path in np.unique(paths[scored]):
        file, own = examples.root / path, paths == path
        rows = TimedPrediction(card, network).rows([file])
        events = [row for row in rows if row["label"] is not None and row.get("accepted") is not False]
        # A short file has one row, without times.
        spans = [(row.get("start", 0), row.get("end", math.inf)) for row in events]
        answers = [class_names.index(str(row["label"])) for row in events]
        is_found[own], is_false = match_events(examples.spans[own], labels[own], np.array(spans), answers)
        false_alarms += int(is_false.sum())
        hours += header_length(file) / RATE / 3600
    return {"events_found": share(is_found[scored]), "false_alarms_per_hour": rate(false_alarms, hours)}
