"""A run's first screen, in plain words: how often it is right, what it refuses, and what to do next."""

from dbt_tf.evaluation.gate import KEEP
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.reporting.comparison import Verdict
from dbt_tf.reporting.scores import Confusion, headlines, outside_tests, report_data_of
from dbt_tf.runs.measurements import OUTSIDE
from dbt_tf.runs.trained import Trained


def verdict_on(run: Trained) -> Verdict:
    if not headlines(run):
        return Verdict("This run had no validation or test data", [])
    split, score = headlines(run)[0].partition("/")[0], run.scores[headlines(run)[0]]
    assert score.interval is not None
    headline = f"{score.value:.1%} accuracy on {split} data"
    balanced = run.scores.get(f"{split}/balanced_accuracy", score).value
    if abs(balanced - score.value) > 0.01:
        headline += f" ({balanced:.1%} balanced over classes)"

    low, high = score.interval
    accuracy = f"On such inputs, expect it to be right {low:.1%} to {high:.1%} of the time (95% interval)."
    if cells := report_data_of(run).confusions.get(split):
        largest = Confusion.summed(run.description.class_names, [cells]).largest_share()
        accuracy += f" Always answering with the largest class scores {largest:.1%}."
    if run.recipe.frozen:
        accuracy += " The backbone is frozen, so this accuracy owes nothing to DBT."
    else:
        accuracy += " One run cannot show whether DBT helps: that takes paired seeds, as from dbt-tf compare."
    return Verdict(headline, [accuracy, _refusals(run), _next_steps(run)])


def _refusals(run: Trained) -> str:
    tests = [test for test in outside_tests(run) if f"{OUTSIDE}/gate_auroc" in test.metrics]
    if not tests:
        if not report_data_of(run).counts["validation_examples"]:
            return "It refuses nothing yet, as it had no validation split to set its gate by."
        sentence = (
            f"Its gate, the {GATE_SCORES[run.own_gate].title} score, is set to refuse the {1 - KEEP:.0%} of "
            "real inputs that look least familiar. It has not been tested on anything else."
        )
        return sentence if run.recipe.gates else f"{sentence} It applies only with a flag such as --keep."
    test, (gate,) = tests[-1], tests[-1].details["gate"]
    sentence = f"Its gate, the {GATE_SCORES[gate].title} score, was tested on {test.title}."
    if (accepted := test.metrics.get(f"{OUTSIDE}/accepted")) is None:
        return sentence
    count, keep = (
        len(test.details[f"{OUTSIDE}/{gate}"]),
        test.notes[f"{OUTSIDE}/accepted"].rpartition("; ")[2],
    )
    return (
        f"{sentence} It refused {round((1 - accepted) * count):,} of those {count:,} ({keep} of real inputs)."
    )


def _next_steps(run: Trained) -> str:
    steps = []
    if report_data_of(run).mistakes:
        steps.append("check the labels of the files below")
    if not report_data_of(run).counts["validation_examples"]:
        steps.append("set the gate with --calibration")
    if not outside_tests(run):
        steps.append("test the gate with dbt-tf evaluate RUN --outside DIR")
    steps.append("ship it with dbt-tf export RUN --out model.onnx")
    return f"Next: {'; '.join(steps)}."
