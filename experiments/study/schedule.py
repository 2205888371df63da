"""Which runs are left, and with which settings. Several processes may share the work."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import filelock

from dbt_tf.utils.progress import say
from experiments.study.design import Stage, Trial
from experiments.study.effects import effects
from experiments.study.ledger import Ledger


def settled(stage: Stage, ledger: Ledger) -> Stage:
    """Gives each arm the settings of the tuning's most accurate one, once that stage is complete."""
    if not stage.tuning or any(ledger.scores(trial) is None for trial in stage.tuning.trials()):
        return stage
    best = max(effects(stage.tuning, ledger), key=lambda effect: effect.scores.mean()).arm.settings
    blocks = [
        replace(block, arms=[replace(arm, settings=best + arm.settings) for arm in block.arms])
        for block in stage.blocks
    ]
    return replace(stage, blocks=blocks)


def claims(stage: Stage, pattern: str, out: Path, scores: Path) -> Iterator[tuple[Stage, Trial]]:
    """Each run that `scores` lacks, with its stage. It is the caller's alone until it asks for the next."""
    stage.named(pattern)
    out.mkdir(parents=True, exist_ok=True)
    scores.touch()
    if stage.tuning:
        for wait in (False, True):
            yield from _claims(stage.tuning, "*", out, scores, wait)
    yield from _claims(settled(stage, Ledger.read(scores)), pattern, out, scores, wait=False)


def lock(out: Path, trial: Trial) -> filelock.BaseFileLock:
    return filelock.FileLock(out / f"{trial.name}.lock")


def _claims(stage: Stage, pattern: str, out: Path, scores: Path, wait: bool) -> Iterator[tuple[Stage, Trial]]:
    earlier = Ledger.read(scores)
    left = [trial for trial in stage.named(pattern) if earlier.scores(trial) is None]
    for number, trial in enumerate(left, start=1):
        try:
            claim = lock(out, trial).acquire(blocking=wait)
        except filelock.Timeout:
            say(f"{trial.name}: another process is making it")
            continue
        with claim:
            if Ledger.read(scores).scores(trial) is None:
                say(f"run {number} of {len(left)}: {trial.name}")
                yield stage, trial
