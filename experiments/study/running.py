"""Makes the runs that a ledger lacks, and enters their scores."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from data_prep import background
from dbt_tf.inference.inputs import Inputs, open_inputs
from dbt_tf.runs.finished import Run
from dbt_tf.scoring.gate import Calibration, score_outside
from dbt_tf.tasks.detector_check import probe_indices
from dbt_tf.utils.progress import say
from experiments.study import ledger, plan
from experiments.study.design import Problem, Stage, Trial
from experiments.study.ideas.tasks import trainer

_GATES = ("detector", "softmax")


@dataclass(frozen=True)
class Study:
    samples: Path
    out: Path
    scores: Path

    def carry_out(self, stage: Stage, trials: Sequence[Trial]) -> None:
        """Leaves to another process any run that it is making."""
        with filelock.FileLock(self.out / "noise.lock"):
            sources = [str(self.samples / source) for source in plan.NOISE_SOURCES]
            background.main([*sources, "--out", str(self.out / "noise"), "--count", str(plan.NOISE_COUNT)])
        for number, trial in enumerate(trials, start=1):
            try:
                claim = filelock.FileLock(self.out / f"{trial.name}.lock").acquire(blocking=False)
            except filelock.Timeout:
                say(f"{trial.name}: another process is making it")
                continue
            with claim:
                if ledger.Ledger.read(self.scores).scores(trial) is None:
                    say(f"run {number} of {len(trials)}: {trial.name}")
                    self._make(trial, stage.splits)

    def _make(self, trial: Trial, splits: Sequence[str]) -> None:
        problem, folder = trial.problem, self.out / trial.name
        trainer(trial, splits).finish(trial.job(self.samples, self.out / "noise", folder))
        run, scores = Run(folder), {}
        for split in splits:
            scores[f"{split}/accuracy"] = run.results["metrics"][problem.metrics[split]]
            scores |= self._gate_scores(run, problem, split) if problem.outside else {}
        data, seconds = run.description["fingerprints"], run.results["training_seconds"]
        ledger.append(self.scores, trial, scores, data=data, training_seconds=seconds)

    def _gate_scores(self, run: Run, problem: Problem, split: str) -> dict[str, float]:
        def some(*names: str) -> Inputs:
            return _some_inputs(
                tuple(self.samples / name for name in names), problem.experiment.presets[problem.preset]
            )

        inside = some(problem.inside) if split == "test" else None  # which stands for the validation split
        metrics = score_outside(run, some(*problem.outside[split]), inside, Calibration()).metrics
        return {
            f"{split}/{x}_auroc": metrics[name] for x in _GATES if (name := f"outside/{x}_auroc") in metrics
        }


@functools.cache
def _some_inputs(paths: tuple[Path, ...], recipe: Any) -> Inputs:
    inputs = open_inputs(paths, recipe)
    return replace(inputs, rows=inputs.rows.select(probe_indices(inputs.rows)))
