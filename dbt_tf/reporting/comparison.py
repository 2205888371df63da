"""Compares paired runs of several methods, and gives the verdict on DBT in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dbt_tf.evaluation.statistics import BETTER, NO_DIFFERENCE, TOO_FEW, WORSE, finding, mean_of, plus_minus
from dbt_tf.recipes.methods import BASELINE, CONTROL, DBT
from dbt_tf.reporting.scores import headlines
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.progress import duration

_HEADLINES = {
    BETTER: "DBT helps on this data",
    WORSE: "DBT does harm on this data",
    NO_DIFFERENCE: f"DBT makes {NO_DIFFERENCE} on this data",
    TOO_FEW: "Too few seeds to tell whether DBT helps",
}
_CEILING = 99.0  # a baseline with this score, in percent, leaves nothing to gain


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


class Verdict(NamedTuple):
    headline: str
    sentences: list[str]
    pictures: Sequence[tuple[str, list[dict[str, str]]]] = ()  # titles, each with its examples


@dataclass(frozen=True)
class Comparison:
    """Compares methods by their outcomes in `runs`, which are for the same seeds in the same order.

    The verdict rests on one difference that is fixed in advance: DBT's from the baseline, on validation data.
    """

    runs: dict[str, list[Trained]]

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def metrics(self) -> list[str]:
        shared = set.intersection(*(set(run.scores) for seeds in self.runs.values() for run in seeds))
        return [name for name in headlines(self.runs[BASELINE][0]) if name in shared and "top5" not in name]

    @property
    def seeds(self) -> list[int]:
        return [run.recipe.seed for run in self.runs[BASELINE]]

    def points(self, method: str, metric: str = "") -> np.ndarray:
        """Return the method's score for each seed, in percent. The default metric is the verdict's."""
        return 100 * np.array([run.scores[metric or self.metric].value for run in self.runs[method]])

    def gains(self, method: str, over: str = BASELINE, metric: str = "") -> np.ndarray:
        """Return by how many percentage points `method` beats `over`, for each seed."""
        return self.points(method, metric) - self.points(over, metric)

    def seconds(self, method: str) -> float:
        return float(np.mean([run.results["training_seconds"] for run in self.runs[method]]))

    def cost(self, method: str) -> float:
        """Return the method's training time as a multiple of the baseline's."""
        return self.seconds(method) / max(self.seconds(BASELINE), 0.1)

    def verdict(self) -> Verdict:
        gain = mean_of(self.gains(DBT))
        found = finding(self.gains(DBT))
        dbt, baseline = self.points(DBT).mean(), self.points(BASELINE).mean()
        sentences = [f"On validation data, DBT scores {dbt:.1f}% and the baseline {baseline:.1f}%."]
        if found == TOO_FEW or gain.interval is None:
            why = "One seed" if gain.interval is None else "The same difference in every seed"
            sentences.append(f"{why} gives no interval. Use dbt-tf compare with more seeds.")
        else:
            low, high = gain.interval
            sentences.append(
                f"Over {len(self.seeds)} paired seeds the difference is {gain.value:+.1f} points, with a 95% "
                f"interval from {low:+.1f} to {high:+.1f}."
            )
            if baseline >= _CEILING:
                sentences.append("The baseline makes almost no mistakes here, so there is nothing to gain.")
            elif found == NO_DIFFERENCE and high > low:
                sentences.append("Any gain or loss in that range remains possible; more seeds narrow it.")
        sentences.append(f"DBT took {self.cost(DBT):.2f} times as long to train.")
        return Verdict(_HEADLINES[found], sentences + self._remarks_on_other_methods(found))

    def tables(self) -> list[Table]:
        """Return a table against the baseline for each metric, and one of DBT against any other methods."""
        tables = [self._against_baseline(metric) for metric in self.metrics]
        rows = []
        for method in self._other_methods():
            gains = self.gains(DBT, over=method)
            rows.append([method, plus_minus(gains, "+"), finding(gains)])
        if rows:
            caption = f"DBT against the other methods, on {self.metric}"
            tables.append(Table(caption, ["Against", "Difference", "DBT is"], rows))
        return tables

    def by_seed(self) -> Table:
        rows = [[method, *(f"{x:.1f}" for x in self.points(method))] for method in self.runs]
        return Table(f"{self.metric} (%) by seed", ["Method", *map(str, self.seeds)], rows)

    def as_json(self) -> dict[str, Any]:
        """Return the verdict, scores and differences for JSON, as fractions instead of percentages."""

        def summary(points: np.ndarray) -> dict[str, object]:
            mean = mean_of(points / 100)
            return {"mean": mean.value, "interval": mean.interval, "by_seed": (points / 100).tolist()}

        def difference(method: str, over: str, metric: str) -> dict[str, object]:
            gains = self.gains(method, over, metric)
            return {**summary(gains), "finding": finding(gains)}

        pairs = [(method, BASELINE) for method in self.runs if method != BASELINE]
        pairs += [(DBT, method) for method in self._other_methods()]
        verdict = self.verdict()
        return {
            "verdict": f"{verdict.headline}. {' '.join(verdict.sentences)}",
            "finding": finding(self.gains(DBT)),
            "metric": self.metric,
            "seeds": self.seeds,
            "scores": {m: {x: summary(self.points(x, m)) for x in self.runs} for m in self.metrics},
            "differences": {m: {f"{a} - {b}": difference(a, b, m) for a, b in pairs} for m in self.metrics},
            "training_seconds": {
                x: [run.results["training_seconds"] for run in runs] for x, runs in self.runs.items()
            },
        }

    def _other_methods(self) -> list[str]:
        return [method for method in self.runs if method not in (BASELINE, DBT)]

    def _against_baseline(self, metric: str) -> Table:
        show_time = metric == self.metric
        header = ["Method", "Mean (%)", "Difference", "Against the baseline"]
        if show_time:
            header.append("Time per run")
        rows = []
        for method in self.runs:
            gains = self.gains(method, metric=metric)
            row = [method, plus_minus(self.points(method, metric))]
            row += ["", ""] if method == BASELINE else [plus_minus(gains, "+"), finding(gains)]
            if show_time:
                row.append(f"{duration(self.seconds(method))} ({self.cost(method):.2f}x)")
            rows.append(row)
        return Table(metric, header, rows)

    def _remarks_on_other_methods(self, found: str) -> list[str]:
        sentences = []
        if found == BETTER and CONTROL in self.runs and finding(self.gains(DBT, CONTROL)) != BETTER:
            sentences.append(
                "It does not measurably beat the control without a detection loss, so the gain may come from "
                "the noise's effect on batch statistics alone."
            )
        winners = [method for method in self._other_methods() if finding(self.gains(method)) == BETTER]
        if winners:
            sentences.append(
                f"Also measured, and better than the baseline: {', '.join(winners)}. Among several methods "
                "one can win by luck, so confirm that on test data."
            )
        return sentences
