"""The report's account of the early exit: time saved against real inputs lost."""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.early_exit import BACKGROUND, HEAD_KEEP, stopped, time_share
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.reporting import charts
from dbt_tf.reporting.comparison import Table
from dbt_tf.reporting.outcome import Outcome
from dbt_tf.runs.measurements import place_of

_MOST_LOST = 0.1


class ExitSection(NamedTuple):
    sentences: list[str]
    chart: bytes
    table: Table


def exit_section(run: Outcome) -> ExitSection | None:
    """Return the section. It needs a head without shortcuts, and unseen inputs of both kinds."""
    if (head := run.head) is None or head.leans_on:
        return None
    held_out = {
        kind: run.gate_scores[kind][DETECTOR] for kind in ("real", "noise") if kind in run.gate_scores
    }
    if len(scores := head.unseen or (held_out if run.counts["validation_examples"] else {})) < 2:
        return None
    real, noise = scores["real"], scores["noise"]
    lost = np.unique(np.linspace(1 / (len(real) + 1), max(_MOST_LOST, 2 / len(real)), 100))
    saved = np.array([1 - time_share(head.costs, real, noise, 1 - share) for share in lost])
    chosen = max(1 - HEAD_KEEP, lost[0])
    time = time_share(head.costs, real, noise, 1 - chosen)
    sentences = [
        f"With --early-exit, the head at {place_of(head.split)} stops {stopped(real, noise):.0%} of the "
        f"noise, and is expected to lose {chosen:.1%} of real inputs.",
        f"A stream that is {BACKGROUND:.0%} such background then takes {time:.0%} of the time.",
        f"Time is estimated from the count of multiplications. The scores are of {len(real):,} real inputs "
        f"and {len(noise):,} of noise, each from a head that had not seen it.",
    ]
    if head.made_noise:
        sentences.append("This noise was made from the training images, so real background will differ.")
    rows = [
        [
            place_of(x["split"]) + (" (chosen)" if x["split"] == head.split else ""),
            f"{x['stopped']:.1%}",
            f"{x['time']:.1%}",
        ]
        for x in head.tried
    ]
    table = Table(
        "The places that were tried", ["Head at", "Noise stopped", "Time"], rows if len(rows) > 1 else []
    )
    return ExitSection(sentences, charts.saving(lost, saved, (chosen, 1 - time)), table)
