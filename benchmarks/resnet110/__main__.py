"""Makes the ResNet-110 runs of docs/results.md, and prints their tables.

    python -m benchmarks.resnet110 --samples samples --scores scores.jsonl
    KERAS_BACKEND=jax python -m benchmarks.resnet110 --twin --samples samples \\
        --noise noise --scores scores.jsonl

The first trains through experiments.cifar. The second needs no TensorFlow.
A run that --scores holds is not made again, and one that was cut short resumes.
Several copies of the command can work side by side, as on a GPU each.
"""

import json
import platform
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import filelock
import numpy as np

from benchmarks.ledger import append_line, read_ledger
from benchmarks.resnet110 import stages
from benchmarks.resnet110.stages import Outcome, Trial
from data_prep import background
from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.utils.environment import has_gpu
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say
from experiments import cifar

_NOISE_SOURCES = ("lfw_photos/images", "caltech101")
_NOISE_PATCHES = 3000


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    is_tuned = args.stage == "resnet110"
    trials = stages.resnet110(stages.WEIGHT_DECAYS[0]) if is_tuned else stages.paper_size()
    _check(trials, args.only, args.samples, mines=args.noise is None)
    if args.twin and args.noise is None:
        raise InputError("--twin: needs --noise, because mining it takes TensorFlow")

    args.out.mkdir(parents=True, exist_ok=True)
    scores = args.scores or args.out / "scores.jsonl"
    scores.touch()
    noise = args.noise or _mined_noise(args.samples, args.out)
    train = _train_twin if args.twin else _train_experiment
    worker = Worker(scores, args.out, partial(train, samples=args.samples, noise=noise, out=args.out))
    if is_tuned:
        trials = stages.resnet110(worker.best_weight_decay())
    worker.make([trial for trial in trials if fnmatch(trial.name, args.only)])

    from benchmarks.paired_tables import stage_tables  # whose imports would hold up --help

    print(stage_tables(scores, f"{args.stage}*"))
    if left := sum(worker.accuracy(trial) is None for trial in trials):
        print(f"\nUnfinished: {left} of {len(trials)} runs are left, so draw no conclusion yet.")


@dataclass(frozen=True)
class Worker:
    """Trains the runs that the ledger `scores` lacks. Locks in `out` keep other processes off them."""

    scores: Path
    out: Path
    train: Callable[[Trial], Outcome]

    def accuracy(self, trial: Trial) -> float | None:
        """Return a trial's stored accuracy, or None if it has not run."""
        line, name = read_ledger(self.scores).get(trial.name), f"{trial.split}/accuracy"
        if line is None:
            return None
        if line.get("recipe") != trial.fingerprint():
            raise InputError(f"{self.scores}: its {trial.name} was made with other settings than the plan's")
        if name not in line["scores"]:
            raise InputError(f"{self.scores}: its {trial.name} lacks {name}")
        return line["scores"][name]

    def make(self, trials: Sequence[Trial], wait: bool = False) -> None:
        """Make the trials that have not run. Unless `wait`, skip any that another process is making."""
        left = [trial for trial in trials if self.accuracy(trial) is None]
        for number, trial in enumerate(left, start=1):
            try:
                lock = filelock.FileLock(self.out / f"{trial.name}.lock").acquire(blocking=wait)
            except filelock.Timeout:
                say(f"{trial.name}: another process is making it")
                continue
            with lock:
                if self.accuracy(trial) is None:  # another process may have made it meanwhile
                    say(f"run {number} of {len(left)}: {trial.name}")
                    outcome = self.train(trial)
                    scores = {f"{trial.split}/accuracy": outcome.accuracy}
                    notes = {**outcome.notes, "processor": _processor()}
                    append_line(self.scores, trial.name, trial.fingerprint(), scores, **notes)

    def best_weight_decay(self) -> str:
        """Finish the tuning, and return the weight decay of its most accurate run."""
        trials = {decay: stages.tuning(decay) for decay in stages.WEIGHT_DECAYS}
        self.make(list(trials.values()))
        self.make(list(trials.values()), wait=True)  # for those that other processes hold
        return max(trials, key=lambda decay: self.accuracy(trials[decay]) or 0)


def _train_experiment(trial: Trial, samples: Path, noise: Path, out: Path) -> Outcome:
    run = out / trial.name
    flags = [
        f"--data={samples / trial.data}",
        f"--out={run}",
        f"--method={trial.method}",
        f"--seed={trial.seed}",
    ]
    if trial.method != "baseline":
        flags.append(f"--noise={noise}")
    with redirect_stdout(sys.stderr):
        cifar.EXPERIMENT.main([*flags, "--set", *trial.settings])
    description = json.loads((run / "recipe.json").read_bytes())
    results = json.loads((run / "results.json").read_bytes())
    notes = {"data": description["fingerprints"], "training_seconds": results["training_seconds"]}
    return Outcome(results["metrics"][f"{trial.split}/top1_accuracy"], notes)


def _train_twin(trial: Trial, samples: Path, noise: Path, out: Path) -> Outcome:
    from benchmarks.resnet110.twin import train  # which imports Keras

    return train(trial, samples, noise, out)


def _mined_noise(samples: Path, out: Path) -> Path:
    """Mine the noise into `out`, unless it is there, and return its folder."""
    sources = [str(samples / name) for name in _NOISE_SOURCES]
    with filelock.FileLock(out / "noise.lock"), redirect_stdout(sys.stderr):
        background.main([*sources, f"--out={out / 'noise'}", f"--count={_NOISE_PATCHES}"])
    return out / "noise"


def _processor() -> str:
    """Return the names of the GPUs, or else the CPU's architecture and widest instruction set.

    Runs repeat exactly only on one kind of processor.
    """
    if has_gpu():
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return ", ".join(sorted(set(subprocess.check_output(query, text=True).splitlines())))
    instruction_sets = np.show_config(mode="dicts")["SIMD Extensions"].get("found") or []
    return " ".join([platform.machine(), *instruction_sets[-1:]])


def _check(trials: Sequence[Trial], pattern: str, samples: Path, mines: bool) -> None:
    """Refuse a wrong pattern or missing data now, and not after hours of tuning."""
    chosen = [trial for trial in trials if fnmatch(trial.name, pattern)]
    if not chosen:
        raise InputError(f"--only {pattern}: matches no run. The first is {trials[0].name}")
    needed = {trial.data for trial in chosen}
    if mines:
        needed.update(_NOISE_SOURCES)
    if missing := sorted(name for name in needed if not (samples / name).is_dir()):
        raise InputError(f"--samples {samples}: lacks {', '.join(missing)}")


def _parser() -> Parser:
    parser = Parser("benchmarks.resnet110", description=__doc__)
    add = parser.add_argument
    add("--samples", type=existing, required=True, metavar="DIR", help="the data that docs/results.md lists")
    add("--stage", choices=("resnet110", "paper-size"), default="resnet110", help="default: %(default)s")
    add("--twin", action="store_true", help="train on any Keras backend, without TensorFlow")
    add("--noise", type=existing, metavar="DIR", help="default: it is mined from the samples, into --out")
    add("--out", type=Path, default="runs/study", metavar="DIR", help="default: %(default)s")
    add("--scores", type=Path, metavar="FILE", help="default: scores.jsonl in --out")
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*/seed-510'")
    return parser


if __name__ == "__main__":
    main()
