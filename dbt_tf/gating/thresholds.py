"""Sets the thresholds of the gate and of the early exit, from real inputs that were never trained on.

So it also tells which inputs were.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbt_tf.data.copies import have_copy_among
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.inputs import open_inputs
from dbt_tf.data.screening import Screened, marks_of
from dbt_tf.evaluation.gate import KEEP, enough_for, head_keep, threshold
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.network import Network
from dbt_tf.gating.shortcuts import SHORTCUTS
from dbt_tf.options import GateOptions
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.measurements import Named, missing
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import Inputs
from dbt_tf.utils.progress import say, warn


@dataclass(frozen=True)
class Calibration:
    """What a gate is set by.

    Args:
        gate: The name of its score.
        keep: The share of real inputs that it is to accept.
        inputs: Real inputs that stand in for the model's validation split, if any.
    """

    trained: Trained
    gate: str
    keep: float = KEEP
    inputs: Screened | None = None

    @classmethod
    def of(cls, trained: Trained, options: GateOptions) -> Calibration:
        gate, inputs = trained.gate(options.gate_score), None
        if options.calibration is not None:
            inputs = open_real(trained, options.calibration, "--calibration")
        return cls(trained, gate, options.keep or KEEP, inputs)

    @property
    def is_possible(self) -> bool:
        stored = self.trained.gate_scores
        return self.inputs is not None or (stored is not None and stored.validated)

    def real_scores(self, network: Network, names: Collection[str]) -> Named:
        """Return the gate's score on the real inputs, and as many of the scores in `names` as are at hand."""
        if self.inputs is not None:
            return network.measure(self.inputs.rows, *names)
        stored, file = self.trained.gate_scores, self.trained.folder.gate
        if stored is None:
            raise missing(file)
        if not stored.validated:
            raise InputError(
                f"{self.trained}: had no validation split to calibrate its gate on. Give real inputs that it "
                "was not trained on as --calibration"
            )
        if self.gate not in stored.by_kind["real"]:
            raise InputError(f"{file}: lacks the score {self.gate}. {HOW_TO_RESTORE}")
        return stored.by_kind["real"]


def open_real(trained: Trained, inputs: Inputs, flag: str) -> Screened:
    """Open real inputs that are to set or test a gate."""
    feed = feed_of(trained.recipe)
    opened = open_inputs(inputs, feed.intake)
    new, warnings = unseen(trained, opened, flag)
    for warning in warnings:
        warn(warning)
    opened = opened.select(new)
    feed.require_ready(opened.rows)
    return opened


def gated(trained: Trained, options: GateOptions) -> Network:
    """Return the model's graph with the thresholds that the options ask for."""
    if trained.recipe.fixed_threshold is not None:
        return _gated_as_fixed(trained, options)
    if options.early_exit:
        _require_head(trained)
    calibration = Calibration.of(trained, options)
    gate, keep = calibration.gate, calibration.keep
    names = {gate, DETECTOR} if options.early_exit else {gate}
    network = Network.of(trained, names)
    real = calibration.real_scores(network, names)
    if not options.early_exit:
        return replace(network, gate=gate, threshold=checked_threshold(real[gate], keep))

    # The gate is set on the inputs that the head passes, so that both together keep what was asked for.
    exit_below, head_keeps = _exit_threshold(calibration, real[DETECTOR])
    passed = real[DETECTOR] >= exit_below
    if not passed.any():
        raise InputError(f"--early-exit: the head of {trained} would stop all of its validation inputs")
    # If too few inputs make the head lose over half of what may be lost, the gate does not make up for it.
    gate_keeps = keep / max(head_keeps, (1 + keep) / 2)
    limit = checked_threshold(real[gate][passed], gate_keeps)
    return replace(network, gate=gate, threshold=limit, exit_below=exit_below)


def as_asked(trained: Trained, options: GateOptions) -> Network:
    """Return the graph by which `predict` answers under these options."""
    return gated(trained, options) if options.given else _gated_by_default(trained)


def _gated_by_default(trained: Trained) -> Network:
    """Return the model's graph with as much of its own gate as it can give, and say what is lacking."""
    if not trained.recipe.gates:
        return Network.of(trained)
    if trained.recipe.fixed_threshold is not None:
        return gated(trained, GateOptions())
    try:
        gate = trained.gate()
    except InputError as error:
        say(f"there is no in-domain score: {error}")
        return Network.of(trained)
    if Calibration(trained, gate).is_possible:
        return gated(trained, GateOptions())
    say(f"{trained}: has no validation scores, so its gate has no threshold without --calibration")
    return replace(Network.of(trained, [gate]), gate=gate)


def _gated_as_fixed(trained: Trained, options: GateOptions) -> Network:
    if options.given:
        raise InputError(
            f"{options.given[0]}: does not apply to {trained}, whose gate comes from its --noise"
        )
    if not trained.recipe.detects:
        raise InputError(f"--gate: {trained} has none, as it had no --noise")
    return replace(
        Network.of(trained, [trained.gate()]), gate=DETECTOR, threshold=trained.recipe.fixed_threshold
    )


def checked_threshold(real: np.ndarray, keep: float, who: str = "the gate") -> float:
    """Return the threshold that keeps this share of such inputs. Warn if they are too few for it."""
    if len(real) < enough_for(keep):
        warn(
            f"to keep {100 * keep:.4g}%, {who} needs {enough_for(keep):,} real inputs to calibrate on. It "
            f"has {len(real):,}, so expect it to keep {len(real) / (len(real) + 1):.1%}"
        )
    return threshold(real, keep)


def _require_head(trained: Trained) -> None:
    recipe = trained.recipe
    if not recipe.detects:
        why = f"its method is {recipe.method}" if recipe.uses_noise else "it had no noise"
        raise InputError(
            f"--early-exit: {trained} has no head that knows background, as {why}. Train with the method "
            "dbt, and with noise of such background"
        )
    if trained.detector is None:
        raise missing(trained.folder.detector_model)
    if trained.head and not all(SHORTCUTS[kind].allows_exit for kind in trained.head.leans_on):
        raise InputError(f"--early-exit: the head of {trained} leans on a shortcut, as its report says")


def _exit_threshold(calibration: Calibration, real: np.ndarray) -> tuple[float, float]:
    """Return the head's threshold, and the share of real inputs that it is expected to keep."""
    head, keep = calibration.trained.head, head_keep(calibration.keep)
    if head and head.made_noise:
        warn("this head knows only scrambled training images. Real background takes --noise DIR")
    if head and len(real) < enough_for(keep) and calibration.inputs is None:
        real = head.unseen.get("real", real)  # which adds the training files, scored out of fold
    limit = checked_threshold(real, keep, "the head")
    if head and (stored := calibration.trained.gate_scores):
        for kind in head.leans_on:  # such as blurred real inputs, which must pass too
            limit = min(limit, threshold(stored.by_kind[kind][DETECTOR], keep))
    return limit, min(keep, len(real) / (len(real) + 1))


class Overlap(NamedTuple):
    """Which inputs are copies, and if any is, a clause that says so."""

    mask: np.ndarray
    clause: str


def overlap(trained: Trained, inputs: Screened, kind: str = "training") -> Overlap:
    """Find the inputs that are copies of the model's `training` data, or of its `noise`."""
    known = trained.trained_on.get(kind, np.zeros(0, np.uint64))
    mask = np.isin(inputs.decoded_hashes, known)
    if kind == "training" and not isinstance(inputs.rows, Arrays):
        if "thumbnails" in trained.trained_on:
            _, thumbnails = marks_of(inputs.rows)
            mask |= have_copy_among(thumbnails, trained.trained_on["thumbnails"])
        else:
            say(
                f"{trained.folder.trained_on}: has no thumbnails, so a training file that was saved anew is "
                f"not recognised. {HOW_TO_RESTORE}"
            )
    if not mask.any():
        return Overlap(mask, "")
    is_sample = kind == "training" and len(known) < trained.description.counts["examples"]
    count = f"at least {mask.sum():,}" if is_sample else f"{mask.sum():,}"
    first = inputs.rows.name(mask.argmax())
    clause = f"{count} of {len(mask):,} files, such as {first}, are {kind} data of {trained}, or copies of it"
    return Overlap(mask, clause)


def unseen(trained: Trained, inputs: Screened, flag: str) -> tuple[np.ndarray, list[str]]:
    """Return the indices of the inputs that are no training data, and a warning if that leaves any out.

    A model scores its training data too high, so that must neither test it nor set its gate.
    """
    mask, clause = overlap(trained, inputs)
    if mask.all():
        raise InputError(f"{flag} {inputs.source}: {clause}. Give real inputs that it never trained on")
    warnings = [f"{flag} {inputs.source}: {clause}, and those are left out."] if clause else []
    return np.flatnonzero(~mask), warnings
