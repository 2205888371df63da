"""Scores the events that `predict` gives for recordings against their labelled stretches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import gamma

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.audio import RATE, header_length
from dbt_tf.data.own import places_among
from dbt_tf.deploy.scoring import score_classifier
from dbt_tf.evaluation.statistics import Score, ratio_of, share
from dbt_tf.events.prediction import TimedPrediction
from dbt_tf.events.windows import card_with_windows
from dbt_tf.gating.network import Network
from dbt_tf.options import Tests
from dbt_tf.runs.measurements import Evaluation
from dbt_tf.runs.trained import Trained


def score_with_events(trained: Trained, tests: Tests) -> list[Evaluation]:
    """Score a classifier of sounds. Labelled stretches also score the events that it finds."""
    return score_classifier(trained, tests, timeline_scores)


class Seconds(NamedTuple):
    """How much of a recording is `labelled`, is `marked` by rows, and is both with the `right` label.

    The rest of it is `gaps`, of which the rows cover `gaps_marked`.
    """

    labelled: float
    marked: float
    right: float
    gaps: float
    gaps_marked: float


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


def match_times(
    stretches: ArrayLike,
    labels: ArrayLike,
    rows: ArrayLike,
    answers: ArrayLike,
    length: float,
    unscored: ArrayLike = (),
) -> Seconds:
    """Measure one recording. Spans that overlap count once. The first arguments are those of `match_events`.

    Args:
        length: The recording's, in seconds.
        unscored: Stretches whose time does not count, as they are of another split.
    """
    stretches, rows, unscored = (np.reshape(x, (-1, 2)).clip(0, length) for x in (stretches, rows, unscored))
    labels, answers = np.asarray(labels), np.asarray(answers)
    edges = np.unique([0, length, *stretches.flat, *rows.flat, *unscored.flat])

    def covered(spans: np.ndarray) -> NDArray[np.bool_]:
        """Return for each piece between two edges whether more spans have begun than have ended."""
        begun, ended = (np.searchsorted(np.sort(times), edges[:-1], "right") for times in spans.T)
        return begun > ended

    labelled, marked, right = covered(stretches), covered(rows), np.zeros(len(edges) - 1, bool)
    for label in np.unique(labels):
        right |= covered(stretches[labels == label]) & covered(rows[answers == label])
    seconds = np.diff(edges) * (labelled | ~covered(unscored))
    return Seconds(
        *(float(seconds[x].sum()) for x in (labelled, marked, right, ~labelled, marked & ~labelled))
    )


def share_of_time(parts: ArrayLike, wholes: ArrayLike) -> Score:
    """Return a share from each recording's seconds. Its interval takes a recording as one observation."""
    score = ratio_of(np.asarray(parts, float), np.asarray(wholes, float))
    return Score(score.value, score.interval and (max(score.interval[0], 0.0), min(score.interval[1], 1.0)))


def rate(count: int, hours: float) -> Score:
    """Return a count per hour, with the exact interval of a Poisson count."""
    low, high = gamma.ppf(0.025, count) if count else 0, gamma.ppf(0.975, count + 1)
    return Score(count / hours, (float(low / hours), float(high / hours)))


def timeline_scores(
    trained: Trained, network: Network, examples: Examples, scored: np.ndarray
) -> dict[str, Score]:
    """Score the events of the `scored` rows' recordings, by their count and by their time.

    One endless row would find every event and raise no false alarm, but it marks all the gaps. A recording
    of their split whose label file is empty is all gaps.
    """
    card = replace(card_with_windows(trained), place_threshold=network.place_threshold)
    class_names = trained.description.class_names
    assert examples.spans is not None
    paths, labels = np.array(examples.paths), places_among(examples.class_names, class_names)[examples.labels]
    is_scored = np.isin(np.arange(len(examples)), scored)
    is_found, false_alarms, hours, times = np.zeros(len(examples), bool), 0, 0.0, []
    for path in [*np.unique(paths[scored]), *examples.blank_recordings(examples.splits[scored[0]])]:
        file, own = examples.root / path, paths == path
        length = header_length(file) / RATE
        rows = TimedPrediction(card, network).rows([file])
        events = [row for row in rows if row["label"] is not None and row.get("accepted") is not False]
        # A short file has one row, without times.
        spans = np.array([(row.get("start", 0), row.get("end", length)) for row in events])
        answers = [class_names.index(str(row["label"])) for row in events]
        is_found[own], is_false = match_events(examples.spans[own], labels[own], spans, answers)
        false_alarms += int(is_false.sum())
        hours += length / 3600
        counted, others = own & is_scored, own & ~is_scored
        times.append(
            match_times(
                examples.spans[counted], labels[counted], spans, answers, length, examples.spans[others]
            )
        )

    labelled, marked, right, gaps, gaps_marked = np.transpose(times)
    shares = {
        "time_recall": (right, labelled),
        "time_precision": (right, marked),
        "gaps_marked": (gaps_marked, gaps),
    }
    return {
        "events_found": share(is_found[scored]),
        "false_alarms_per_hour": rate(false_alarms, hours),
        **{name: share_of_time(parts, wholes) for name, (parts, wholes) in shares.items() if wholes.any()},
    }
