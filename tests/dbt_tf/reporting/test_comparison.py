import pytest
from scipy import stats

from dbt_tf.evaluation.statistics import Score
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.reporting.comparison import Comparison
from dbt_tf.runs.folder import Description, results_of
from dbt_tf.runs.measurements import ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.training.log import collapse_warnings

METRIC, TEST = "validation/top1_accuracy", "test/top1_accuracy"
BASELINE = [60, 70, 80]


def compared(dbt, baseline=BASELINE, warnings=(), cells=None, **others):
    """On test data, DBT always wins by far."""

    def run(method, seed, points):
        values = {METRIC: points / 100, TEST: 0.9 + seed / 100 if method == "dbt" else 0.1}
        scores = {name: Score(value, (0, 1)) for name, value in values.items()}
        return Trained(
            Description("photos", ClassificationRecipe(method=method, seed=seed), {}, []),
            results=results_of(
                scores,
                list(warnings) if seed == 1 else [],
                steps=1,
                seconds=15 if method == "dbt" else 10,
                scored_on="",
            ),
            report_data=ReportData({}, confusions={"validation": cells} if cells else {}),
        )

    scores = {"baseline": baseline, "dbt": dbt, **{x.replace("_", "-"): y for x, y in others.items()}}
    return Comparison({x: [run(x, *seed) for seed in enumerate(points)] for x, points in scores.items()})


@pytest.mark.parametrize(
    ("dbt", "headline"),
    [
        ([62, 72.5, 82], "DBT helps"),
        ([58, 67.5, 78], "DBT does harm"),
        ([65, 69, 84], "DBT makes no measurable difference"),
        (BASELINE, "DBT makes no measurable difference"),
        ([61, 71, 81], "Too few seeds"),
    ],
)
def test_the_verdict_follows_the_paired_interval_on_validation_data(dbt, headline):
    verdict = compared(dbt).verdict()
    assert verdict.headline.startswith(headline)
    assert "DBT took 1.50 times as long to train." in verdict.sentences


def test_the_interval_is_that_of_a_paired_t_test():
    dbt = [65, 69, 84]
    low, high = stats.ttest_rel(dbt, BASELINE).confidence_interval()
    found = compared(dbt).as_json()["differences"][METRIC]["dbt - baseline"]
    assert found["interval"] == pytest.approx((low / 100, high / 100))
    assert f"from {low:+.1f} to {high:+.1f}" in compared(dbt).as_json()["verdict"]


def test_the_verdict_qualifies_a_gain_and_a_ceiling():
    def said(*scores, **others):
        return " ".join(compared(*scores, **others).verdict().sentences)

    assert "batch statistics alone" in said([62, 72.5, 82], detection_off=[63, 72, 82])
    assert "batch statistics alone" not in said([62, 72.5, 82], detection_off=BASELINE)
    assert "better than the baseline: outlier-exposure" in said(BASELINE, outlier_exposure=[62, 72.5, 82])
    assert "nothing to gain" in said([100, 99, 100], [100, 100, 99])


def test_there_is_no_verdict_where_nothing_was_learnt_or_a_run_collapsed():
    guessed = compared([50] * 3, [50] * 3, cells=[[0, 0, 50], [1, 0, 48], [1, 1, 2]]).as_json()
    assert guessed["finding"] == guessed["differences"][METRIC]["dbt - baseline"]["finding"] == "no verdict"
    assert "nothing was learned" in guessed["verdict"]
    assert "+0.0" not in guessed["verdict"]
    assert compared([62, 72.5, 82], cells=[[0, 0, 50], [1, 0, 30], [1, 1, 20]]).finding == "better"
    collapsed = compared([62, 72.5, 82], warnings=collapse_warnings([[0, 0], [9, 0.9], [18, 0.1]], 64))
    assert collapsed.finding == "no verdict"
    assert "In 2 run(s), such as baseline with seed 1, training collapsed." in collapsed.verdict().sentences
