"""A run's network with its thresholds: the one graph behind `predict`, `load` and every export."""

from dataclasses import replace
from typing import NamedTuple

from dbt_tf.deploy.network import Predictor
from dbt_tf.deploy.scoring.gate import Calibration
from dbt_tf.evaluation.early_exit import head_keep
from dbt_tf.evaluation.gate import enough_for
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.finished import Run
from dbt_tf.runs.measurements import read_head
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


class Stages(NamedTuple):
    """`gate` is a score's name, if there is one, and `threshold` its own, if that could be set."""

    predictor: Predictor
    gate: str | None = None
    threshold: float | None = None


def gated(run: Run, calibration: Calibration, early_exit: bool) -> Stages:
    """With an early exit, the gate is set on the inputs that the head passes, to keep what is left over."""
    gate = run.gate(calibration.score)
    predictor = run.predictor(names := {gate, DETECTOR} if early_exit else {gate})
    if not early_exit:
        return Stages(predictor, gate, calibration.threshold(run, predictor))
    real, keep = calibration.real_scores(run, predictor, names), head_keep(calibration.keep)
    early, head = real[DETECTOR], read_head(run.folder)
    if head and head.made_noise:
        say("warning: this head knows only scrambled training images. Real background takes --noise DIR")
    if head and len(early) < enough_for(keep) and not calibration.inputs:
        early = head.unseen.get("real", early)
    limit = replace(calibration, keep=keep).threshold_for(early, "the head")
    if not (passed := real[DETECTOR] >= limit).any():
        raise InputError(f"--early-exit: the head of {run.path} would stop all of its validation inputs")
    kept = max(min(keep, len(early) / (len(early) + 1)), (1 + calibration.keep) / 2)
    late = replace(calibration, keep=calibration.keep / kept).threshold_for(real[gate][passed])
    return Stages(replace(predictor, exit_below=limit), gate, late)
