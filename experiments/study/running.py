"""Makes a run with the product's loop, and enters its scores."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from data_prep import background
from dbt_tf.deploy.inputs import Inputs, open_inputs
from dbt_tf.deploy.scoring.gate import Calibration, score_outside
from dbt_tf.runs.finished import Run
from dbt_tf.training.tasks.detector_check import probe_indices
from experiments.study import ledger
from experiments.study.design import Mined, Problem, Stage, Trial
from experiments.study.heads import exit_scores
from experiments.study.ideas.tasks import trainer
from experiments.study.schedule import lock

_GATES = ("detector", "softmax")


@dataclass(frozen=True)
class Study:
    samples: Path
    out: Path
    scores: Path
    stage: Stage

    def make(self, trial: Trial) -> None:
        for mined in filter(None, (self.stage.noise, self.stage.background)):
            _mine(mined, self.samples, self.out)
        self._enter(trial, self._train(trial))

    def _train(self, trial: Trial) -> Run:
        if after := trial.arm.after:
            (first,) = self.stage.named(replace(trial, arm=replace(trial.arm, name=after)).name)
            with lock(self.out, first):
                self._train(first)
        job = trial.job(self.samples, self.out / self.stage.noise.name, self.out / trial.name)
        trainer(trial, self.stage.splits).finish(job)
        return Run(job.folder.path)

    def _enter(self, trial: Trial, run: Run) -> None:
        problem, scores = trial.problem, {}
        for split in self.stage.splits:
            scores[f"{split}/accuracy"] = run.results["metrics"][problem.metrics[split]]
            scores |= self._gate_scores(run, problem, split) if problem.outside else {}
        if self.stage.background and run.recipe.detects:
            scores |= exit_scores(run, problem, self.samples, self.out / self.stage.background.name)
        data, seconds = run.description["fingerprints"], run.results["training_seconds"]
        ledger.append(
            self.scores, trial, scores, data=data, training_seconds=seconds, processor=ledger.processor()
        )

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
def _mine(mined: Mined, samples: Path, out: Path) -> None:
    sources = [str(x) for pattern in mined.sources for x in sorted(samples.glob(pattern))]
    with filelock.FileLock(out / "noise.lock"):
        background.main([*sources, "--out", str(out / mined.name), "--count", str(mined.count)])


@functools.cache
def _some_inputs(paths: tuple[Path, ...], recipe: Any) -> Inputs:
    inputs = open_inputs(paths, recipe)
    return replace(inputs, rows=inputs.rows.select(probe_indices(inputs.rows)))
