"""Makes the runs that a ledger lacks, and enters their scores."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import tensorflow as tf

from data_prep import background
from dbt_tf.evaluation.early_exit import stopped
from dbt_tf.inference.inputs import Inputs, open_inputs
from dbt_tf.inference.runners import runner
from dbt_tf.runs.finished import Run
from dbt_tf.scoring.gate import Calibration, score_outside
from dbt_tf.tasks.detector_check import probe_indices
from dbt_tf.utils.progress import say
from experiments.study import ledger
from experiments.study.design import Problem, Stage, Trial
from experiments.study.ideas.tasks import trainer

_GATES = ("detector", "softmax")


@dataclass(frozen=True)
class Study:
    samples: Path
    out: Path
    scores: Path
    stage: Stage

    def carry_out(self, trials: Sequence[Trial]) -> None:
        """Leaves to another process any run that it is making."""
        with filelock.FileLock(self.out / "noise.lock"):
            for mined in filter(None, (self.stage.noise, self.stage.background)):
                sources = [str(x) for pattern in mined.sources for x in sorted(self.samples.glob(pattern))]
                background.main([*sources, "--out", str(self.out / mined.name), "--count", str(mined.count)])
        for number, trial in enumerate(trials, start=1):
            try:
                claim = self._lock(trial).acquire(blocking=False)
            except filelock.Timeout:
                say(f"{trial.name}: another process is making it")
                continue
            with claim:
                if ledger.Ledger.read(self.scores).scores(trial) is None:
                    say(f"run {number} of {len(trials)}: {trial.name}")
                    self._enter(trial, self._train(trial))

    def _lock(self, trial: Trial) -> filelock.BaseFileLock:
        return filelock.FileLock(self.out / f"{trial.name}.lock")

    def _train(self, trial: Trial) -> Run:
        if after := trial.arm.after:
            (first,) = self.stage.named(replace(trial, arm=replace(trial.arm, name=after)).name)
            with self._lock(first):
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
            head = runner(run.recipe, run.load(run.folder.detector_model))
            paths = self.samples / problem.inside, self.out / self.stage.background.name
            scores["test/stopped"] = stopped(*(head(open_inputs([x], run.recipe).rows)[:, 0] for x in paths))
        data, seconds = run.description["fingerprints"], run.results["training_seconds"]
        ledger.append(self.scores, trial, scores, data=data, training_seconds=seconds, processor=_processor())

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


def _processor() -> str:
    """Runs repeat exactly only on one kind."""
    gpus = [tf.config.experimental.get_device_details(x) for x in tf.config.get_visible_devices("GPU")]
    return ", ".join(gpu.get("device_name", "GPU") for gpu in gpus) or ledger.this_cpu()
