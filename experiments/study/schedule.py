"""Decides which runs are left, and with which settings. Several processes may share the work."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import filelock

from dbt_tf.utils.progress import say
from experiments.study.design import Stage, Trial
from experiments.study.effects import effects
from experiments.study.ledger import Ledger


def with_tuned_settings(stage: Stage, ledger: Ledger) -> Stage:
    """Return the stage with the settings of its tuning's most accurate arm added to every arm.

    A stage that has no tuning, or whose tuning is incomplete, is returned unchanged.
    """
    if not stage.tuning or any(ledger.scores(trial) is None for trial in stage.tuning.trials()):
        return stage
    best = max(effects(stage.tuning, ledger), key=lambda effect: effect.scores.mean()).arm
    blocks = []
    for block in stage.blocks:
        arms = [replace(arm, settings=best.settings + arm.settings) for arm in block.arms]
        blocks.append(replace(block, arms=arms))
    return replace(stage, blocks=blocks)


def claim_trials(stage: Stage, pattern: str, out: Path, scores_file: Path) -> Iterator[tuple[Stage, Trial]]:
    """Yield each matching trial that the scores file lacks, with its stage. Any tuning trials come first.

    A trial stays locked against other processes until the caller asks for the next.
    """
    stage.named(pattern)  # refuses a wrong pattern before the tuning begins
    out.mkdir(parents=True, exist_ok=True)
    scores_file.touch()
    if stage.tuning:
        yield from _claim(stage.tuning, "*", out, scores_file, wait=False)
        # The tuned settings depend on every tuning run, so wait for those that other processes hold.
        yield from _claim(stage.tuning, "*", out, scores_file, wait=True)
    tuned = with_tuned_settings(stage, Ledger.read(scores_file))
    yield from _claim(tuned, pattern, out, scores_file, wait=False)


def lock(out: Path, trial: Trial) -> filelock.BaseFileLock:
    """Return the lock that a process holds while it makes this trial."""
    return filelock.FileLock(out / f"{trial.name}.lock")


def _claim(
    stage: Stage, pattern: str, out: Path, scores_file: Path, wait: bool
) -> Iterator[tuple[Stage, Trial]]:
    """Yield one stage's missing trials under their locks. Unless `wait`, skip any that is already locked."""
    earlier = Ledger.read(scores_file)
    left = [trial for trial in stage.named(pattern) if earlier.scores(trial) is None]
    for number, trial in enumerate(left, start=1):
        try:
            held = lock(out, trial).acquire(blocking=wait)
        except filelock.Timeout:
            say(f"{trial.name}: another process is making it")
            continue
        with held:
            if Ledger.read(scores_file).scores(trial) is None:  # another process may have made it meanwhile
                say(f"run {number} of {len(left)}: {trial.name}")
                yield stage, trial
