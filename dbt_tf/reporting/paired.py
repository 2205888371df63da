"""The statistics and the tables of arms that ran with the same seeds, for `compare` and `study` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dbt_tf.evaluation.statistics import NO_DIFFERENCE, NO_VERDICT, TOO_FEW, finding, mean_of
from dbt_tf.utils.progress import duration


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


class Verdict(NamedTuple):
    headline: str
    sentences: list[str]
    pictures: Sequence[tuple[str, list[dict[str, str]]]] = ()  # titles, each with its examples

    def __str__(self) -> str:
        return f"{self.headline}. {' '.join(self.sentences)}"


@dataclass(frozen=True)
class Paired:
    """One metric of some arms, of which the first is the baseline.

    Args:
        values: Each arm's value for each of the `seeds`.
        seconds: The same for its time.
        is_share: Whether the values are fractions, which are shown in percent.
        sign: 1 if higher values are better, -1 if lower ones are, and 0 if that is not known.
        among: The number of differences that the intervals allow for.
        is_void: Whether the runs allow no finding.
    """

    metric: str
    seeds: list[int]
    values: dict[str, np.ndarray]
    seconds: dict[str, np.ndarray]
    is_share: bool = True
    sign: int = 1
    among: int = 1
    is_void: bool = False

    @property
    def baseline(self) -> str:
        return next(iter(self.values))

    @property
    def others(self) -> list[str]:
        return list(self.values)[1:]

    def differences(self, arm: str, over: str | None = None) -> np.ndarray:
        return self.values[arm] - self.values[over or self.baseline]

    def finding(self, arm: str, over: str | None = None) -> str:
        differences = self.differences(arm, over)
        if self.is_void or not self.sign or not np.isfinite(differences).all():
            return NO_VERDICT
        return finding(self.sign * differences, self.among)

    def cost(self, arm: str) -> float:
        """Return the arm's time as a multiple of the baseline's."""
        return float(self.seconds[arm].mean() / max(self.seconds[self.baseline].mean(), 0.1))

    def shown(self, value: float, sign: str = "", decimals: int = 1) -> str:
        if self.is_share:
            return f"{100 * value:{sign}.{decimals}f}"
        return f"{value:{sign}.{decimals}f}" if abs(value) >= 100 else f"{value:{sign}.{decimals + 2}g}"

    def mean(self, arm: str) -> str:
        return self.shown(self.values[arm].mean()) + "%" * self.is_share

    def difference_sentence(self, arm: str) -> str:
        mean = mean_of(self.differences(arm), self.among)
        if self.finding(arm) == TOO_FEW or mean.interval is None:
            why = "One seed" if mean.interval is None else "The same difference in every seed"
            return f"{why} gives no interval. Use more seeds."
        value, low, high = (self.shown(x, "+") for x in (mean.value, *mean.interval))
        return (
            f"Over {len(self.seeds)} paired seeds the difference is {value}{' points' * self.is_share}, with "
            f"a 95% interval from {low} to {high}."
        )

    def leaves_doubt(self, arm: str) -> bool:
        return self.finding(arm) == NO_DIFFERENCE and bool(np.ptp(self.differences(arm)))

    def plus_minus(self, arm: str, over: str | None = None) -> str:
        """Format an arm's mean, or with `over` its difference, and half the width of the interval."""
        mean = mean_of(self.differences(arm, over), self.among) if over else mean_of(self.values[arm])
        text = self.shown(mean.value, "+" if over else "", decimals=2)
        return text if mean.margin is None else f"{text} ± {self.shown(mean.margin, decimals=2)}"

    def table(self, noun: str, with_time: bool) -> Table:
        """Return each arm against the baseline. `noun` is what the first column calls an arm."""
        header = [noun, "Mean" + " (%)" * self.is_share, "Difference", "Against the baseline"]
        rows = []
        for arm in self.values:
            against = [self.plus_minus(arm, self.baseline), self.finding(arm) if self.sign else ""]
            time = f"{duration(self.seconds[arm].mean())} ({self.cost(arm):.2f}x)"
            rows.append([arm, self.plus_minus(arm), *(against if arm in self.others else ["", ""])])
            rows[-1] += [time] * with_time
        return Table(self.metric, header + ["Time per run"] * with_time, rows)

    def by_seed(self, noun: str) -> Table:
        rows = [[arm, *map(self.shown, values)] for arm, values in self.values.items()]
        return Table(f"{self.metric}{' (%)' * self.is_share} by seed", [noun, *map(str, self.seeds)], rows)


def as_json(metrics: Sequence[Paired], pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Return the scores, and the differences of these pairs of arms. The first metric is the verdict's."""

    def summary(values: np.ndarray, among: int = 1) -> dict[str, object]:
        mean, each = mean_of(values, among), [float(x) if np.isfinite(x) else None for x in values]
        is_whole = None not in each
        return {
            "mean": mean.value if is_whole else None,
            "interval": mean.interval if is_whole else None,
            "by_seed": each,
        }

    def differences(x: Paired) -> dict[str, object]:
        return {
            f"{a} - {b}": summary(x.differences(a, b), x.among) | {"finding": x.finding(a, b)}
            for a, b in pairs
        }

    return {
        "metric": metrics[0].metric,
        "seeds": metrics[0].seeds,
        "scores": {x.metric: {arm: summary(own) for arm, own in x.values.items()} for x in metrics},
        "differences": {x.metric: differences(x) for x in metrics},
        "training_seconds": {arm: seconds.tolist() for arm, seconds in metrics[0].seconds.items()},
    }
