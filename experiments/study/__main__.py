"""Makes the runs of one stage of the study in docs/results.md, and prints its tables.

    python -m experiments.study replicate --samples samples --out runs/study

A run whose scores are in --scores is not made again, so the same command resumes.
Several copies of it can work side by side, as on a core or a GPU each. Without
--samples, it prints the scores so far.
"""

import functools
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from experiments.study import ledger, plan
from experiments.study.design import PatchSet, Stage, Trial


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    # The slow imports wait until they are needed, so that --help and mistakes are answered at once.
    from experiments.study.schedule import claim_trials, with_tuned_settings
    from experiments.study.tables import stage_tables

    stage = plan.STAGES[args.stage]
    scores_file = args.scores or args.out / "scores.jsonl"
    trials = stage.named(args.only)
    if args.samples:
        _check_samples(args.samples, stage, trials)
        for trial_stage, trial in claim_trials(stage, args.only, args.out, scores_file):
            _make_run(trial_stage, trial, args.samples, args.out, scores_file)
    scores = ledger.Ledger.read(scores_file)
    print(stage_tables(with_tuned_settings(stage, scores), scores))


def _make_run(stage: Stage, trial: Trial, samples: Path, out: Path, scores_file: Path) -> None:
    """Train and score one trial, and append its line to the scores file."""
    start_tensorflow()
    from experiments.study.scoring import score
    from experiments.study.training import train

    _mine(stage.noise, samples, out)
    if stage.background:
        _mine(stage.background, samples, out)
    run = train(stage, trial, samples, out)
    ledger.append(
        scores_file,
        trial,
        score(run, stage, trial.problem, samples, out),
        data=run.description.fingerprints,
        training_seconds=run.results["training_seconds"],
        processor=ledger.processor(),
    )


@functools.cache
def _mine(patches: PatchSet, samples: Path, out: Path) -> None:
    """Mine a set of patches into its folder within `out`, unless it is already there."""
    import filelock

    from data_prep import background

    sources = [str(folder) for pattern in patches.sources for folder in sorted(samples.glob(pattern))]
    with filelock.FileLock(out / "noise.lock"):
        background.main([*sources, "--out", str(out / patches.name), "--count", str(patches.count)])


def _check_samples(samples: Path, stage: Stage, trials: list[Trial]) -> None:
    """Raise `InputError` if `samples` lacks any data that these trials need."""
    needed = list(stage.noise.sources)
    if stage.background:
        needed += stage.background.sources
    for trial in trials:
        problem = trial.problem
        needed.append(problem.data)
        if problem.inside:
            needed.append(problem.inside)
        for folders in problem.outside.values():
            needed += folders
        if stage.background:
            needed += problem.kin
    missing = [pattern for pattern in dict.fromkeys(needed) if not any(samples.glob(pattern))]
    if missing:
        raise InputError(f"--samples {samples}: lacks {', '.join(missing)}")


def _parser() -> Parser:
    parser = Parser("experiments.study", description=__doc__)
    add = parser.add_argument
    add("stage", type=str.lower, choices=plan.STAGES)
    add("--samples", type=Path, metavar="DIR", help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/study", metavar="DIR", help="default: %(default)s")
    add("--scores", type=Path, metavar="FILE", help="default: scores.jsonl in --out")
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*/faces/*'")
    return parser


if __name__ == "__main__":
    main()
