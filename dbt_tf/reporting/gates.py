"""How well each run's scores tell real inputs from others, and the time that its early exit saves."""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.gate import BACKGROUND, HEAD_KEEP, fpr_at_95_tpr, stopped, time_share
from dbt_tf.evaluation.statistics import auroc, plus_minus
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES, SOFTMAX
from dbt_tf.reporting import charts
from dbt_tf.reporting.paired import Table
from dbt_tf.reporting.scores import outside_tests
from dbt_tf.runs.measurements import OUTSIDE, place_of
from dbt_tf.runs.trained import Trained

NOISE = "held-out noise"

_MOST_LOST = 0.1


class Separation(NamedTuple):
    """One score of one run, on real inputs and on others."""

    real: np.ndarray
    others: np.ndarray


Separations = dict[tuple[str, str], list[Separation]]  # by method and kind of score, with one for each seed


def separations(runs: dict[str, list[Trained]]) -> dict[str, Separations]:
    """Return the scores for each source of other inputs, with outside data first.

    A method counts only if all its seeds were scored.
    Of several methods, only each one's own gate, its detector and its softmax are shown.
    """
    found: dict[str, Separations] = {}
    for method, outcomes in runs.items():
        seeds = list(map(_of_one_run, outcomes))
        for title, kind in seeds[0]:
            shown = len(runs) == 1 or kind in (outcomes[0].own_gate, DETECTOR, SOFTMAX)
            if shown and all((title, kind) in seed for seed in seeds):
                found.setdefault(title, {})[method, kind] = [seed[title, kind] for seed in seeds]
    return dict(sorted(found.items(), key=lambda item: item[0] == NOISE))


def label(method: str, kind: str) -> str:
    return f"{method}, {GATE_SCORES[kind].title}"


def gate_table(title: str, entries: Separations) -> Table:
    rows = []
    for key, seeds in entries.items():
        areas, passed = [auroc(*x) for x in seeds], np.array([fpr_at_95_tpr(*x) for x in seeds])
        if len(seeds) > 1:
            rows.append(
                [label(*key), plus_minus(100 * np.array([x.value for x in areas])), plus_minus(100 * passed)]
            )
        else:
            interval = " ({:.1%} to {:.1%})".format(*areas[0].interval) if areas[0].interval else ""
            rows.append([label(*key), f"{areas[0].value:.1%}{interval}", f"{passed[0]:.1%}"])
    if title == NOISE:  # it may be a single clip
        title += f" ({len(next(iter(entries.values()))[0].others):,} inputs)"
    unit = " (%)" if len(next(iter(entries.values()))) > 1 else ""
    return Table(f"Gate: {title}", ["Score", f"AUROC{unit}", f"Accepted, at 95% of real inputs{unit}"], rows)


def _of_one_run(run: Trained) -> dict[tuple[str, str], Separation]:
    found = {}
    for evaluation in outside_tests(run):
        for kind in GATE_SCORES:
            if f"{OUTSIDE}/{kind}" in evaluation.details:
                sides = (np.array(evaluation.details[f"{side}/{kind}"]) for side in ("inside", OUTSIDE))
                found[evaluation.title, kind] = Separation(*sides)
    for kind, values in run.probes.get("noise", {}).items():
        found[NOISE, kind] = Separation(run.probes["real"][kind], values)
    return found


class ExitSection(NamedTuple):
    sentences: list[str]
    chart: bytes
    table: Table


def exit_section(run: Trained) -> ExitSection | None:
    """Return the section. It needs a head without shortcuts, and unseen inputs of both kinds."""
    if (head := run.head) is None or head.leans_on or len(scores := run.head_scores) < 2:
        return None
    real, noise = scores["real"], scores["noise"]
    chosen = max(1 - HEAD_KEEP, 1 / (len(real) + 1), float(np.mean(real < head.least_threshold)))
    stops = max(stopped(real, noise), float(np.mean(noise < head.least_threshold)))
    time = head.costs.per_input(1 - chosen, stops)
    lost = np.unique(np.linspace(1 / (len(real) + 1), max(_MOST_LOST, 2 / len(real), chosen), 100))
    saved = np.array([1 - time_share(head.costs, real, noise, 1 - share) for share in lost])
    sentences = [
        f"With --early-exit, the head at {place_of(head.split)} stops {stops:.0%} of the "
        f"noise, and is expected to lose {chosen:.1%} of real inputs.",
        f"A stream that is {BACKGROUND:.0%} such background then takes {time:.0%} of the time.",
        f"Time is estimated from the count of multiplications. The scores are of {len(real):,} real inputs "
        f"and {len(noise):,} of noise, each from a head that had not seen it.",
    ]
    if head.made_noise:
        how = "generated" if head.on_places else "made from the training images"
        sentences.append(f"This noise was {how}, so real background will differ.")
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
