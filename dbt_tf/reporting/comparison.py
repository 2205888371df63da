"""Compares paired runs of several methods, and gives the verdict on DBT in plain words."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbt_tf.evaluation.statistics import BETTER, NO_DIFFERENCE, NO_VERDICT, TOO_FEW, WORSE
from dbt_tf.recipes.methods import BASELINE, CONTROL, DBT
from dbt_tf.reporting.paired import Paired, Table, Verdict, as_json
from dbt_tf.reporting.scores import Confusion, headlines, report_data_of
from dbt_tf.runs.measurements import COLLAPSED, IDLE_DETECTOR, OVERFLOWED
from dbt_tf.runs.trained import Trained

_HEADLINES = {
    BETTER: "DBT helps on this data",
    WORSE: "DBT does harm on this data",
    NO_DIFFERENCE: f"DBT makes {NO_DIFFERENCE} on this data",
    TOO_FEW: "Too few seeds to tell whether DBT helps",
    NO_VERDICT: "These runs cannot tell whether DBT helps",
}
_VOIDING = {
    COLLAPSED: "training collapsed",
    OVERFLOWED: "float16 overflowed too often",
    IDLE_DETECTOR: "the detector did not learn to tell noise from real inputs",
}
_CEILING = 0.99  # a baseline with this score leaves nothing to gain


@dataclass(frozen=True)
class Comparison:
    """Compares methods by their outcomes in `runs`, which are for the same seeds in the same order.

    The verdict rests on one difference that is fixed in advance: DBT's from the baseline, on validation data.
    """

    runs: dict[str, list[Trained]]

    @functools.cached_property
    def metrics(self) -> list[Paired]:
        """The verdict's metric comes first."""
        shared = set.intersection(*(set(run.scores) for seeds in self.runs.values() for run in seeds))
        names = [name for name in headlines(self.runs[BASELINE][0]) if name in shared and "top5" not in name]
        seeds = [run.recipe.seed for run in self.runs[BASELINE]]
        seconds = {x: np.array([run.results["training_seconds"] for run in y]) for x, y in self.runs.items()}

        def values(name: str) -> dict[str, np.ndarray]:
            return {x: np.array([run.scores[name].value for run in y]) for x, y in self.runs.items()}

        return [Paired(name, seeds, values(name), seconds, is_void=bool(self._flaws)) for name in names]

    @property
    def finding(self) -> str:
        return self.metrics[0].finding(DBT)

    def verdict(self) -> Verdict:
        main = self.metrics[0]
        sentences = [
            f"On validation data, DBT scores {main.mean(DBT)} and the baseline {main.mean(BASELINE)}."
        ]
        if self._flaws:
            return Verdict(_HEADLINES[NO_VERDICT], [*sentences, *self._flaws])
        sentences.append(main.difference_sentence(DBT))
        if main.values[BASELINE].mean() >= _CEILING:
            sentences.append("The baseline makes almost no mistakes here, so there is nothing to gain.")
        elif main.leaves_doubt(DBT):
            sentences.append("Any gain or loss in that range remains possible; more seeds narrow it.")
        sentences.append(f"DBT took {main.cost(DBT):.2f} times as long to train.")
        return Verdict(_HEADLINES[self.finding], sentences + self._remarks_on_other_methods())

    def tables(self) -> list[Table]:
        """Return a table against the baseline for each metric, and one of DBT against any other methods."""
        main = self.metrics[0]
        tables = [metric.table("Method", with_time=metric is main) for metric in self.metrics]
        if rows := [[x, main.plus_minus(DBT, x), main.finding(DBT, x)] for x in self._other_methods]:
            caption = f"DBT against the other methods, on {main.metric}"
            tables.append(Table(caption, ["Against", "Difference", "DBT is"], rows))
        return tables

    def as_json(self) -> dict[str, Any]:
        pairs = [(x, BASELINE) for x in self.metrics[0].others] + [(DBT, x) for x in self._other_methods]
        return {"verdict": str(self.verdict()), "finding": self.finding, **as_json(self.metrics, pairs)}

    @property
    def _other_methods(self) -> list[str]:
        return [method for method in self.runs if method not in (BASELINE, DBT)]

    @functools.cached_property
    def _flaws(self) -> list[str]:
        """A sentence for each reason why the difference between DBT and the baseline means nothing."""
        runs, flaws = [*self.runs[BASELINE], *self.runs[DBT]], []
        if all(map(_is_at_chance, runs)):
            flaws.append(
                "No run does measurably better than to guess the largest class, so nothing was learned."
            )
        for warning, flaw in _VOIDING.items():
            if hit := [run for run in runs if any(warning in text for text in run.results["warnings"])]:
                first = hit[0].recipe
                flaws.append(f"In {len(hit)} run(s), such as {first.method} with seed {first.seed}, {flaw}.")
        return flaws

    def _remarks_on_other_methods(self) -> list[str]:
        main, sentences = self.metrics[0], []
        if self.finding == BETTER and CONTROL in self.runs and main.finding(DBT, CONTROL) != BETTER:
            sentences.append(
                "It does not measurably beat the control without a detection loss, so the gain may come from "
                "the noise's effect on batch statistics alone."
            )
        if winners := [method for method in self._other_methods if main.finding(method) == BETTER]:
            sentences.append(
                f"Also measured, and better than the baseline: {', '.join(winners)}. Among several methods "
                "one can win by luck, so confirm that on test data."
            )
        return sentences


def _is_at_chance(run: Trained) -> bool:
    """Return whether its hits are within two standard errors of those of guessing the largest class."""
    if not (cells := report_data_of(run).confusions.get("validation")):
        return False
    confusion = Confusion.summed(run.description.class_names, [cells])
    rows, chance = confusion.counts.total(), confusion.largest_share()
    hits = sum(count for (true, given), count in confusion.counts.items() if true == given)
    return hits < rows and hits <= rows * chance + 2 * math.sqrt(rows * chance * (1 - chance))
