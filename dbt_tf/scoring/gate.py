"""A run's gate: its calibration, which `gate.json` keeps, and its score on outside data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbt_tf.data.images import digest
from dbt_tf.errors import InputError
from dbt_tf.evaluation.gate import KEEP, enough_for, fpr_at_95_tpr, threshold
from dbt_tf.files import read_json, write_json
from dbt_tf.progress import say
from dbt_tf.reporting.statistics import auroc, share
from dbt_tf.scoring.run import AGAIN, Evaluation, Run

if TYPE_CHECKING:
    from dbt_tf.data.inputs import Inputs
    from dbt_tf.predictor import Predictor

FORMAT = 1
OUTSIDE = "outside"

Readings = dict[str, np.ndarray]  # as from `Predictor.readings`


def write_gate(path: Path, probes: dict[str, Readings], validated: bool) -> None:
    """`validated` says that the real probes were not trained on, without which they calibrate nothing."""
    logits = probes["real"].get("detector")
    limit = threshold(logits, KEEP) if validated and logits is not None else None
    lists = {name: {kind: x.tolist() for kind, x in readings.items()} for name, readings in probes.items()}
    write_json(path, FORMAT, {"keep": KEEP, "threshold": limit, "validated": validated, "probes": lists})


def read_probes(run: Run) -> dict[str, Readings]:
    probes = read_json(run.folder.gate, FORMAT, probes=dict)["probes"]
    return {name: {kind: np.array(x) for kind, x in readings.items()} for name, readings in probes.items()}


@dataclass(frozen=True)
class Calibration:
    """The share of real inputs to `keep`, and any `inputs` that stand in for the validation split."""

    keep: float = KEEP
    inputs: Inputs | None = None

    def possible(self, run: Run) -> bool:
        return self.inputs is not None or (
            run.folder.gate.exists() and read_json(run.folder.gate, FORMAT, validated=bool)["validated"]
        )

    def readings(self, run: Run, predictor: Predictor) -> Readings:
        if self.inputs is not None:
            return predictor.readings(self.inputs.rows)
        if not run.folder.gate.exists():
            raise InputError(f"{run.folder.gate}: missing. {AGAIN}")
        if not self.possible(run):
            raise InputError(
                f"{run.path}: had no validation split to calibrate its gate on. Give real inputs that it "
                "was not trained on as --calibration"
            )
        return read_probes(run)["real"]

    def threshold(self, run: Run, predictor: Predictor) -> float:
        if self.inputs is None or predictor.detector is None:
            return self.threshold_for(self.readings(run, predictor)["detector"])
        return self.threshold_for(predictor.detector(self.inputs.rows)[:, 0])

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
        predictor = run.predictor(softmax=True)
        calibrating = calibration.readings(run, predictor) if not inside or calibration.possible(run) else {}
        real = predictor.readings(inside.rows) if inside else calibrating
        strangers = predictor.readings(outside.rows)
        found = Evaluation(
            {}, title=f"{outside} against {inside or calibration.inputs or 'the validation split'}"
        )
        for kind in strangers:
            area, name = auroc(real[kind], strangers[kind]), f"{OUTSIDE}/{kind}_auroc"
            found.metrics[name], found.notes[name] = area.value, area.interval_text()
            found.metrics[f"{OUTSIDE}/{kind}_fpr_at_95_tpr"] = fpr_at_95_tpr(real[kind], strangers[kind])
            found.details[f"inside/{kind}"] = real[kind].tolist()
            found.details[f"{OUTSIDE}/{kind}"] = strangers[kind].tolist()
        if "detector" in calibrating and "detector" in strangers:
            limit = calibration.threshold_for(calibrating["detector"])
            for side, readings in {OUTSIDE: strangers, **({"inside": real} if inside else {})}.items():
                kept = share(readings["detector"] >= limit)
                found.metrics[name := f"{side}/accepted"] = kept.value
                found.notes[name] = f"{kept.interval_text()}; set to keep {100 * calibration.keep:g}%"
        return found

    parts = [inputs.rows.fingerprint() if inputs else "-" for inputs in (outside, inside, calibration.inputs)]
    state = f"{calibration.keep} {run.folder.detector_model.exists()} {run.results.get('scored_on')}"
    return run.remembered(OUTSIDE, digest(*parts, state), evaluate)
