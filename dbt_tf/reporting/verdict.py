"""A run's first screen, in plain words: how often it is right, what it refuses, and what to do next."""

from dbt_tf.evaluation.gate import KEEP, gate_fails
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.reporting.paired import Verdict
from dbt_tf.reporting.scores import Confusion, headlines, outside_tests, report_data_of
from dbt_tf.runs.measurements import NOISE_ACCEPTED, OUTSIDE, PLAIN_MEAN, REAL_ACCEPTED, WEIGHTED_MEAN
from dbt_tf.runs.trained import Trained

_EXTENSION = "This is our extension of DBT, and no evidence for the paper's claim."


def verdict_on(run: Trained) -> Verdict:
    if run.recipe.one_class:
        headline, sentences = f"It finds one class, {run.description.class_names[0]}", list[str]()
    elif headlines(run):
        headline, sentences = _accuracy(run)
    else:
        return Verdict("This run had no validation or test data", [])
    sentences += [_share_of_dbt(run), f"{_background(run)} {_refusals(run)}".strip(), _next_steps(run)]
    if _gate_fails(run):
        headline += ", but its gate fails on background"
    return Verdict(headline, sentences, list(report_data_of(run).pictures.items()))


def _accuracy(run: Trained) -> tuple[str, list[str]]:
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
    return headline, [accuracy]


def _share_of_dbt(run: Trained) -> str:
    """Say what the accuracy owes to DBT."""
    is_weighted = run.head is not None and run.head.on_places
    if not run.recipe.frozen:
        return "One run cannot show whether DBT helps: that takes paired seeds, as from dbt-tf compare."
    if f"{WEIGHTED_MEAN}/gain" not in run.scores:
        if is_weighted:
            return f"DBT's head scores each part of an input, and so says where the subject is. {_EXTENSION}"
        return "The backbone is frozen, so its answers owe nothing to DBT."
    if not is_weighted:
        return (
            f"Weighting the features by DBT's head was tried on the same folds, and scored {_gain(run)}. "
            "That is no clear gain, so the run keeps the plain mean, and its accuracy owes nothing to DBT."
        )
    sentences = [
        "The classifier attends most to the parts of an input in which DBT's head finds the subject.",
        f"On the same folds, this weighted mean scores {_gain(run)}.",
    ]
    if f"{WEIGHTED_MEAN}/gain_in_noise" in run.scores:
        kind = "generated" if run.head and run.head.made_noise else "held-out"
        sentences.append(f"Under equally loud {kind} noise, it scores {_gain(run, '_in_noise')}.")
    return " ".join([*sentences, _EXTENSION])


def _gain(run: Trained, ending: str = "") -> str:
    weighted, plain = (run.scores[f"{mean}/accuracy{ending}"].value for mean in (WEIGHTED_MEAN, PLAIN_MEAN))
    gain = run.scores[f"{WEIGHTED_MEAN}/gain{ending}"]
    assert gain.interval is not None
    points = "{:+.1f} points, with a 95% interval of {:+.1f} to {:+.1f}".format(
        *(100 * x for x in (gain.value, *gain.interval))
    )
    return f"{weighted:.1%} against the plain mean's {plain:.1%} ({points})"


def _accepted(run: Trained) -> list[float]:
    return [run.scores[name].value for name in (REAL_ACCEPTED, NOISE_ACCEPTED) if name in run.scores]


def _gate_fails(run: Trained) -> bool:
    return bool(_accepted(run)) and gate_fails(*_accepted(run))


def _background(run: Trained) -> str:
    if not (accepted := _accepted(run)):
        return ""
    real, noise = accepted
    kind = "generated noise" if run.head and run.head.made_noise else "background"
    return f"On held-out data, it accepts {real:.1%} of the real inputs and {noise:.1%} of the {kind}."


def _refusals(run: Trained) -> str:
    tests = [test for test in outside_tests(run) if f"{OUTSIDE}/gate_auroc" in test.metrics]
    if not tests:
        if not report_data_of(run).counts["validation_examples"]:
            return "It refuses nothing yet, as it had no validation split to set its gate by."
        sentence = (
            f"Its gate, the {GATE_SCORES[run.own_gate].title} score, is set to refuse the "
            f"{1 - KEEP:.0%} of real inputs that look least familiar. It has not been tested on outside data."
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
    if _gate_fails(run):
        steps.append("train on more or cleaner background, before you rely on what it accepts")
    else:
        steps.append("export it with dbt-tf export RUN --out model.onnx")
    return f"Next: {'; '.join(steps)}."
