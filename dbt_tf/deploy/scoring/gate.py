"""A run's gate: its calibration, and its scores on outside data."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbt_tf.data.noise.likeness import Traits, made_like
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.deploy.inputs import Inputs, open_inputs
from dbt_tf.deploy.network import Predictor
from dbt_tf.deploy.options import Options
from dbt_tf.deploy.overlap import seen, unseen
from dbt_tf.evaluation.gate import KEEP, enough_for, fpr_at_95_tpr, threshold
from dbt_tf.evaluation.statistics import auroc, share
from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.runs.finished import OUTSIDE, Evaluation, Run
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.measurements import read_gate, read_trained_on
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

_EXAMPLES = 12
_TOLERATED_DROP = 0.02


@dataclass(frozen=True)
class Calibration:
    """The share of real inputs to `keep`, and any `inputs` that stand in for the validation split.

    `score` is the name of a gate score, in place of the run's own.
    """

    keep: float = KEEP
    inputs: Inputs | None = None
    score: str | None = None

    @classmethod
    def of(cls, run: Run, options: Options) -> Self:
        path = options.calibration
        inputs = unseen(run, open_inputs([path], run.recipe), "--calibration") if path else None
        return cls(options.keep or KEEP, inputs, options.gate_score)

    def possible(self, run: Run) -> bool:
        return self.inputs is not None or (run.folder.gate.exists() and read_gate(run.folder)[1])

    def real_scores(self, run: Run, predictor: Predictor, names: Collection[str]) -> dict[str, np.ndarray]:
        """The gate's, and as many of `names` as are at hand."""
        if self.inputs is not None:
            return predictor(self.inputs.rows, names, also=())
        probes, validated = read_gate(run.folder)
        if not validated:
            raise InputError(
                f"{run.path}: had no validation split to calibrate its gate on. Give real inputs that it "
                "was not trained on as --calibration"
            )
        if (gate := run.gate(self.score)) not in probes["real"]:
            raise InputError(f"{run.folder.gate}: lacks the score {gate}. {HOW_TO_RESTORE}")
        return probes["real"]

    def threshold(self, run: Run, predictor: Predictor) -> float:
        gate = run.gate(self.score)
        return self.threshold_for(self.real_scores(run, predictor, [gate])[gate])

    def threshold_for(self, real: np.ndarray, who: str = "the gate") -> float:
        if len(real) < enough_for(self.keep):
            say(
                f"warning: to keep {100 * self.keep:.4g}%, {who} needs {enough_for(self.keep):,} real "
                f"inputs to calibrate on. It has {len(real):,}, so expect it to keep "
                f"{len(real) / (len(real) + 1):.1%}"
            )
        return threshold(real, self.keep)


def score_outside(run: Run, outside: Inputs, inside: Inputs | None, calibration: Calibration) -> Evaluation:
    """Sets `outside` against `inside`, or without that, against the inputs that calibrate the gate."""
    gate, names = run.gate(calibration.score), run.gate_scores()
    clauses = (seen(run, outside, kind)[1] for kind in ("training", "noise"))
    overlaps = [
        f"In --outside {outside.source}, {x}, so this is no fair test of its gate." for x in clauses if x
    ]

    def evaluate() -> Evaluation:
        predictor, calibrates = run.predictor(names), not inside or calibration.possible(run)
        calibrating = calibration.real_scores(run, predictor, names) if calibrates else {}
        real = predictor(inside.rows, names, also=()) if inside else calibrating
        strangers = predictor(outside.rows, [name for name in names if name in real], also=())
        if lacking := [name for name in GATE_SCORES if name not in strangers and name != DETECTOR]:
            say(f"{run.path}: has no data to score by {', '.join(lacking)}. {HOW_TO_RESTORE}")
        found = Evaluation(
            {}, title=f"{outside} against {inside or calibration.inputs or 'the validation split'}"
        )
        for label, kind in {"gate": gate, **{name: name for name in strangers}}.items():
            area, name = auroc(real[kind], strangers[kind]), f"{OUTSIDE}/{label}_auroc"
            found.metrics[name], found.notes[name] = area.value, area.interval_text(kind * (label != kind))
            found.metrics[f"{OUTSIDE}/{label}_fpr_at_95_tpr"] = fpr_at_95_tpr(real[kind], strangers[kind])
            found.details[f"inside/{kind}"] = real[kind].tolist()
            found.details[f"{OUTSIDE}/{kind}"] = strangers[kind].tolist()
        limit = calibration.threshold_for(calibrating[gate]) if calibrates else None
        for side, scores in (
            {OUTSIDE: strangers, **({"inside": real} if inside else {})}.items() if calibrates else ()
        ):
            kept = share(scores[gate] >= limit)
            found.metrics[name := f"{side}/accepted"] = kept.value
            found.notes[name] = kept.interval_text(f"set to keep {100 * calibration.keep:g}%")
        found.details["warnings"] = overlaps + _shortcuts(run, outside, real[gate], predictor, gate, found)
        found.details["gate"], found.details["nearest"] = [gate], _nearest(outside, strangers[gate], limit)
        return found

    parts = [inputs.rows.fingerprint() if inputs else "-" for inputs in (outside, inside, calibration.inputs)]
    state = (
        f"{calibration.keep} {gate} {names} {run.results.get('scored_on')} {run.folder.trained_on.exists()}"
    )
    return run.remembered(OUTSIDE, digest(*parts, state), evaluate)


def _shortcuts(
    run: Run, outside: Inputs, real: np.ndarray, predictor: Predictor, gate: str, found: Evaluation
) -> list[str]:
    """Sounds of another bandwidth or length are easy to refuse. Adds the AUROC without that help."""
    if "rates" not in (record := read_trained_on(run.folder)):
        return []
    ours, theirs = Traits(record["rates"], record["lengths"]), Traits.of(outside.rows)
    warning = f"The sounds in {outside.source} are typically {theirs}, and the run's own {ours}."
    if theirs.exceed(ours):
        area = auroc(real, predictor(made_like(outside.rows, ours), [gate], also=())[gate])
        found.metrics[name := f"{OUTSIDE}/matched_gate_auroc"] = area.value
        found.notes[name] = area.interval_text("at the run's own bandwidth and lengths")
        if found.metrics[f"{OUTSIDE}/gate_auroc"] - area.value > _TOLERATED_DROP:
            return [f"{warning} The gate leans on that: made alike, they give an AUROC of {area.value:.3f}."]
    return [f"{warning} The gate may refuse them for that alone."] if ours.exceed(theirs) else []


def _nearest(outside: Inputs, scores: np.ndarray, limit: float | None) -> list[dict[str, str]]:
    """The outside inputs that look most real to the gate."""

    def caption(score: float) -> str:
        return f"{score:.3g}" + ("" if limit is None else ", accepted" if score >= limit else ", refused")

    return [example(outside.rows, index, caption(scores[index])) for index in np.argsort(-scores)[:_EXAMPLES]]
