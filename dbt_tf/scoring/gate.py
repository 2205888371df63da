"""A run's gate: its calibration, and its score on outside data."""

from dataclasses import dataclass

import numpy as np

from dbt_tf.evaluation.gate import KEEP, enough_for, fpr_at_95_tpr, threshold
from dbt_tf.evaluation.statistics import auroc, share
from dbt_tf.inference.gate_scores import scores_for
from dbt_tf.inference.inputs import Inputs
from dbt_tf.inference.predictor import Predictor
from dbt_tf.runs.finished import OUTSIDE, Evaluation, Run
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.measurements import read_gate
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say


@dataclass(frozen=True)
class Calibration:
    """The share of real inputs to `keep`, and any `inputs` that stand in for the validation split."""

    keep: float = KEEP
    inputs: Inputs | None = None

    def possible(self, run: Run) -> bool:
        return self.inputs is not None or (run.folder.gate.exists() and read_gate(run.folder)[1])

    def real_scores(self, run: Run, predictor: Predictor) -> dict[str, np.ndarray]:
        if self.inputs is not None:
            return predictor(self.inputs.rows).all_scores()
        probes, validated = read_gate(run.folder)
        if not validated:
            raise InputError(
                f"{run.path}: had no validation split to calibrate its gate on. Give real inputs that it "
                "was not trained on as --calibration"
            )
        if lacking := set(scores_for(predictor.detector is not None)) - probes["real"].keys():
            raise InputError(f"{run.folder.gate}: lacks the score {min(lacking)}. {HOW_TO_RESTORE}")
        return probes["real"]

    def threshold(self, run: Run, predictor: Predictor) -> float:
        if self.inputs is not None:
            return self.threshold_for(np.asarray(predictor(self.inputs.rows).gate_score()))
        return self.threshold_for(self.real_scores(run, predictor)[str(predictor.gate)])

    def threshold_for(self, real: np.ndarray) -> float:
        if len(real) < enough_for(self.keep):
            say(
                f"warning: to keep {100 * self.keep:g}%, the gate needs {enough_for(self.keep):,} real "
                f"inputs to calibrate on. It has {len(real):,}, so expect it to keep "
                f"{len(real) / (len(real) + 1):.1%}"
            )
        return threshold(real, self.keep)


def score_outside(run: Run, outside: Inputs, inside: Inputs | None, calibration: Calibration) -> Evaluation:
    """Sets `outside` against `inside`, or without that, against the inputs that calibrate the gate."""

    def evaluate() -> Evaluation:
        predictor = run.predictor()
        calibrating = (
            calibration.real_scores(run, predictor) if not inside or calibration.possible(run) else {}
        )
        real = predictor(inside.rows).all_scores() if inside else calibrating
        strangers = predictor(outside.rows).all_scores()
        found = Evaluation(
            {}, title=f"{outside} against {inside or calibration.inputs or 'the validation split'}"
        )
        for kind in strangers:
            area, name = auroc(real[kind], strangers[kind]), f"{OUTSIDE}/{kind}_auroc"
            found.metrics[name], found.notes[name] = area.value, area.interval_text()
            found.metrics[f"{OUTSIDE}/{kind}_fpr_at_95_tpr"] = fpr_at_95_tpr(real[kind], strangers[kind])
            found.details[f"inside/{kind}"] = real[kind].tolist()
            found.details[f"{OUTSIDE}/{kind}"] = strangers[kind].tolist()
        if (gate := predictor.gate) and calibrating:
            limit = calibration.threshold_for(calibrating[gate])
            for side, scores in {OUTSIDE: strangers, **({"inside": real} if inside else {})}.items():
                kept = share(scores[gate] >= limit)
                found.metrics[name := f"{side}/accepted"] = kept.value
                found.notes[name] = f"{kept.interval_text()}; set to keep {100 * calibration.keep:g}%"
        return found

    parts = [inputs.rows.fingerprint() if inputs else "-" for inputs in (outside, inside, calibration.inputs)]
    state = f"{calibration.keep} {run.folder.detector_model.exists()} {run.results.get('scored_on')}"
    return run.remembered(OUTSIDE, digest(*parts, state), evaluate)
