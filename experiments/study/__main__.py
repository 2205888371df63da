"""Makes the runs of one stage of the study in docs/results.md, and prints its tables.

    python -m experiments.study replicate --samples samples --out runs/study

A run whose scores are in --scores is not made again, so the same command resumes.
Several copies of it can work side by side, as on a core or a GPU each. Without
--samples, it prints the scores so far.
"""

from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from experiments.study import plan
from experiments.study.design import Stage, Trial
from experiments.study.ledger import Ledger


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    stage, scores = plan.STAGES[args.stage], args.scores or args.out / "scores.jsonl"
    from experiments.study.effects import stage_tables
    from experiments.study.schedule import claims, settled

    trials = stage.named(args.only)
    if args.samples:
        _check_samples(args.samples, stage, trials)
        for part, trial in claims(stage, args.only, args.out, scores):
            start_tensorflow()
            from experiments.study.running import Study

            Study(args.samples, args.out, scores, part).make(trial)
    ledger = Ledger.read(scores)
    print(stage_tables(settled(stage, ledger), ledger))


def _check_samples(samples: Path, stage: Stage, trials: list[Trial]) -> None:
    names = [name for mined in (stage.noise, stage.background) if mined for name in mined.sources]
    for problem in (trial.problem for trial in trials):
        names += [problem.data, problem.inside, *(x for folders in problem.outside.values() for x in folders)]
        names += problem.kin if stage.background else []
    if missing := [name for name in dict.fromkeys(names) if name and not any(samples.glob(name))]:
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
