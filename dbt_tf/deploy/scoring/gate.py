"""Tests a trained model's gate on outside data."""

import numpy as np

from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.noise.likeness import Traits, made_like
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.data.screening import Screened
from dbt_tf.deploy.network import Network
from dbt_tf.deploy.overlap import overlap
from dbt_tf.deploy.thresholds import Calibration, checked_threshold
from dbt_tf.evaluation.gate import fpr_at_95_tpr
from dbt_tf.evaluation.statistics import Score, auroc, share
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.finished import OUTSIDE, Evaluation
from dbt_tf.utils.progress import say

_EXAMPLES = 12
_TOLERATED_DROP = 0.02


def score_outside(calibration: Calibration, outside: Screened, inside: Screened | None = None) -> Evaluation:
    """Set `outside` against `inside`, or without that, against the inputs that calibrate the gate."""
    trained = calibration.trained
    clauses = (overlap(trained, outside, kind).clause for kind in ("training", "noise"))
    warnings = [
        f"In --outside {outside.source}, {x}, so this is no fair test of its gate." for x in clauses if x
    ]
    return trained.kept(OUTSIDE, _evaluate(calibration, outside, inside, warnings))


def _evaluate(
    calibration: Calibration, outside: Screened, inside: Screened | None, warnings: list[str]
) -> Evaluation:
    trained, gate = calibration.trained, calibration.gate
    names = trained.gate_names()
    network = Network.of(trained, names)
    has_threshold = inside is None or calibration.is_possible
    calibrating = calibration.real_scores(network, names) if has_threshold else {}
    real = network.measure(inside.rows, "in_range", *names) if inside else calibrating
    others = network.measure(outside.rows, "in_range", *(name for name in names if name in real))
    in_range = others.pop("in_range")
    if lacking := [name for name in trained.recipe.gate_names if name not in others and name != DETECTOR]:
        say(f"{trained}: has no data to score by {', '.join(lacking)}")

    found = Evaluation(
        {}, title=f"{outside} against {inside or calibration.inputs or 'the validation split'}"
    )
    for label, name in [("gate", gate), *((name, name) for name in others)]:
        _add(
            found, f"{OUTSIDE}/{label}_auroc", auroc(real[name], others[name]), "" if label == name else name
        )
        found.metrics[f"{OUTSIDE}/{label}_fpr_at_95_tpr"] = fpr_at_95_tpr(real[name], others[name])
        found.details[f"inside/{name}"] = real[name].tolist()
        found.details[f"{OUTSIDE}/{name}"] = others[name].tolist()
    accepted = None
    if has_threshold:
        limit = checked_threshold(calibrating[gate], calibration.keep)
        accepted, remark = in_range & (others[gate] >= limit), f"set to keep {100 * calibration.keep:g}%"
        _add(found, f"{OUTSIDE}/accepted", share(accepted), remark)
        if inside:
            _add(found, "inside/accepted", share(real["in_range"] & (real[gate] >= limit)), remark)
    if "rates" in trained.trained_on:
        warnings = warnings + _check_bandwidth(calibration, network, outside, real[gate], found)
    found.details["warnings"] = warnings
    found.details["gate"] = [gate]
    found.details["nearest"] = _nearest(outside, others[gate], accepted)
    return found


def _add(evaluation: Evaluation, name: str, score: Score, remark: str) -> None:
    evaluation.metrics[name], evaluation.notes[name] = score.value, score.interval_text(remark)


def _check_bandwidth(
    calibration: Calibration, network: Network, outside: Screened, real: np.ndarray, found: Evaluation
) -> list[str]:
    """Sounds of another bandwidth or length are easy to refuse. Add the AUROC without that help, and warn."""
    record, gate = calibration.trained.trained_on, calibration.gate
    ours, theirs = Traits(record["rates"], record["lengths"]), Traits.of(outside.rows)
    warning = f"The sounds in {outside.source} are typically {theirs}, and the run's own {ours}."
    if theirs.exceed(ours):
        area = auroc(real, network.measure(made_like(outside.rows, ours), gate)[gate])
        _add(found, f"{OUTSIDE}/matched_gate_auroc", area, "at the run's own bandwidth and lengths")
        if found.metrics[f"{OUTSIDE}/gate_auroc"] - area.value > _TOLERATED_DROP:
            return [f"{warning} The gate leans on that: made alike, they give an AUROC of {area.value:.3f}."]
    return [f"{warning} The gate may refuse them for that alone."] if ours.exceed(theirs) else []


def _nearest(outside: Screened, scores: np.ndarray, accepted: np.ndarray | None) -> list[dict[str, str]]:
    """Return pictures of the outside inputs that look most real to the gate."""

    def caption(index: int) -> str:
        if accepted is None:
            return f"{scores[index]:.3g}"
        return f"{scores[index]:.3g}, {'accepted' if accepted[index] else 'refused'}"

    rows = outside.rows
    if isinstance(rows, Arrays):  # what they show is unknown
        return []
    return [example(rows, index, caption(index)) for index in np.argsort(-scores)[:_EXAMPLES]]
