"""Sets the thresholds of the gate and of DBT's head, from real inputs that were never trained on.

So it also tells which inputs were.

The head keeps 99% of real inputs, and never loses more than half of what `keep` allows. Its threshold is
never above both a logit of 0 and what stops 95% of the held-out noise, as a higher one would lose a new
speaker and stop little more. The gate's score gets what is left of the allowed loss.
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
from dbt_tf.evaluation.gate import KEEP, enough_for, gate_fails, head_keep, head_threshold, stopped, threshold
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.network import Network
from dbt_tf.gating.shortcuts import SHORTCUTS
from dbt_tf.options import GateOptions
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.measurements import EVENTS, NOISE_ACCEPTED, REAL_ACCEPTED, Head, Named, missing
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import Inputs
from dbt_tf.utils.progress import say, warn


class Limits(NamedTuple):
    """The `least` score of the `gate` that is accepted, and that of the `head` if it counts."""

    gate: str
    least: float
    head: float | None

    def passed(self, scores: Named) -> np.ndarray:
        passed = scores[self.gate] >= self.least
        return passed if self.head is None else passed & (scores[DETECTOR] >= self.head)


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
        """Return the gate's score on the real inputs, and as many of the scores in `names` as are at hand.

        It warns if they are too few.
        """
        real = self._real_scores(network, names)
        if (count := len(real[self.gate])) < enough_for(self.keep):
            warn(
                f"to keep {100 * self.keep:.4g}%, the gate needs {enough_for(self.keep):,} real inputs to "
                f"calibrate on. It has {count:,}, so expect it to keep {count / (count + 1):.1%}"
            )
        return real

    def _real_scores(self, network: Network, names: Collection[str]) -> Named:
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

    @property
    def head_counts(self) -> bool:
        """Whether DBT's head refuses background beside the gate, without being asked to.

        Its threshold costs real inputs, so it must have shown that it stops most held-out noise.
        """
        head, scores = self.trained.head, self.trained.head_scores
        if head is None or self.trained.detector is None or self.gate == DETECTOR:
            return False
        is_of_use = head.on_places or ("noise" in scores and stopped(scores["real"], scores["noise"]) > 0.5)
        return is_of_use and head.knows_background and _may_refuse(head)

    def limits(self, real: Named, with_head: bool = False) -> Limits:
        """Return the thresholds for these scores of real inputs. `with_head` makes any head count."""
        scores, head = real[self.gate], None
        if with_head or self.head_counts:
            head = self._head_threshold(real[DETECTOR])
            # What the head refuses uses up the allowed loss, so that both together keep what was asked for.
            scores = np.where(real[DETECTOR] <= head, scores.min(), scores)
            # The faintest calls are given up on top of that, or no loss would be left for the gate's score.
            if self.trained.head and self.keep <= KEEP:
                head = max(head, self.trained.head.least_threshold)
        return Limits(self.gate, threshold(scores, self.keep), head)

    def _head_threshold(self, real: np.ndarray) -> float:
        head, stored, keep = self.trained.head, self.trained.gate_scores, head_keep(self.keep)
        if head is None or stored is None:
            return threshold(real, keep)
        if not head.knows_background:
            warn("this head knows only scrambled training images. Real background takes --noise DIR")
        if len(real) < enough_for(keep) and self.inputs is None:
            real = head.unseen.get("real", real)  # which adds the training files, scored out of fold
        noise = self.trained.head_scores.get("noise", np.zeros(0))
        altered = [stored.by_kind[kind][DETECTOR] for kind in head.leans_on]  # such as blurred real inputs
        return head_threshold([real, *altered], noise, keep)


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
    calibration, exits = Calibration.of(trained, options), options.early_exit
    names = {calibration.gate, DETECTOR} if exits or calibration.head_counts else {calibration.gate}
    network = Network.of(trained, names)
    gate, least, head = calibration.limits(calibration.real_scores(network, names), with_head=exits)
    if events := trained.probes.get(EVENTS):  # if the clips are all alike, no event scores as high as they do
        network = replace(network, event_threshold=min(least, threshold(events[gate], calibration.keep)))
    return replace(network, gate=gate, threshold=least, head_threshold=head, exits_early=exits)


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


def accepted_of_its_own(trained: Trained) -> Named:
    """Return which of its held-out real inputs and background a model accepts, if it has both and a head."""
    calibration, head, probes = Calibration(trained, trained.own_gate), trained.head, trained.probes
    if not (head and head.knows_background and calibration.is_possible and "noise" in probes):
        return {}
    limits = calibration.limits(probes["real"])
    return {REAL_ACCEPTED: limits.passed(probes["real"]), NOISE_ACCEPTED: limits.passed(probes["noise"])}


def failure_warnings(accepted: Named) -> list[str]:
    if not accepted or not gate_fails(accepted[REAL_ACCEPTED].mean(), accepted[NOISE_ACCEPTED].mean()):
        return []
    noise, real = (f"{accepted[x].sum():,} of {len(accepted[x]):,}" for x in (NOISE_ACCEPTED, REAL_ACCEPTED))
    return [
        f"The gate fails on the run's own held-out data: it accepts {real} real inputs, and {noise} "
        "inputs of background. Check the background for examples of your classes, or train on more data."
    ]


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
    if trained.head and not _may_refuse(trained.head):
        raise InputError(f"--early-exit: the head of {trained} relies on a shortcut, as its report says")


def _may_refuse(head: Head) -> bool:
    return all(SHORTCUTS[kind].allows_exit for kind in head.leans_on)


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
                f"{trained.folder.trained_on}: has no thumbnails, so a training file that was saved again is "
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
