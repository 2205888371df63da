"""How well each run's scores tell real inputs from others: held-out noise, and any outside data."""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.gate import fpr_at_95_tpr
from dbt_tf.evaluation.statistics import auroc, plus_minus
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES, SOFTMAX
from dbt_tf.reporting.comparison import Table
from dbt_tf.reporting.outcome import Outcome
from dbt_tf.runs.finished import OUTSIDE

NOISE = "held-out noise"


class Separation(NamedTuple):
    """One score of one run, on real inputs and on others."""

    real: np.ndarray
    others: np.ndarray


Separations = dict[tuple[str, str], list[Separation]]  # by method and kind of score, with one for each seed


def separations(runs: dict[str, list[Outcome]]) -> dict[str, Separations]:
    """Return the scores for each source of other inputs, with outside data first.

    A method counts only if all its seeds were scored.
    Of several methods, only each one's own gate, its detector and its softmax are shown.
    """
    found: dict[str, Separations] = {}
    for method, outcomes in runs.items():
        seeds = list(map(_of_one_run, outcomes))
        for title, kind in seeds[0]:
            shown = len(runs) == 1 or kind in (outcomes[0].gate, DETECTOR, SOFTMAX)
            if shown and all((title, kind) in seed for seed in seeds):
                found.setdefault(title, {})[method, kind] = [seed[title, kind] for seed in seeds]
    return dict(sorted(found.items(), key=lambda item: item[0] == NOISE))


def label(method: str, kind: str) -> str:
    return f"{method}, {GATE_SCORES[kind].title}"


def gate_table(title: str, entries: Separations) -> Table:
    rows = []
    for key, seeds in entries.items():
        areas = [auroc(*separation) for separation in seeds]
        area = plus_minus(100 * np.array([score.value for score in areas]))
        if len(seeds) == 1 and (interval := areas[0].interval):
            area += f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
        rows.append([label(*key), area, plus_minus(100 * np.array([fpr_at_95_tpr(*x) for x in seeds]))])
    if title == NOISE:  # it may be a single clip
        title += f" ({len(next(iter(entries.values()))[0].others):,} inputs)"
    return Table(f"Gate: {title}", ["Score", "AUROC (%)", "FPR at 95% TPR (%)"], rows)


def _of_one_run(outcome: Outcome) -> dict[tuple[str, str], Separation]:
    found = {}
    for evaluation in outcome.outside:
        for kind in GATE_SCORES:
            if f"{OUTSIDE}/{kind}" in evaluation.details:
                sides = (np.array(evaluation.details[f"{side}/{kind}"]) for side in ("inside", OUTSIDE))
                found[evaluation.title, kind] = Separation(*sides)
    for kind, values in outcome.gate_scores.get("noise", {}).items():
        found[NOISE, kind] = Separation(outcome.gate_scores["real"][kind], values)
    return found
