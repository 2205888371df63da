"""Makes the study's ResNet-110 runs on any Keras backend, without TensorFlow.

    KERAS_BACKEND=jax python -m experiments.study.twin resnet110 --samples samples \\
        --noise runs/study/noise --scores scores.jsonl

The same command resumes, within a tenth of a run, and copies of it can work side by
side. With TensorFlow, `python -m experiments.study` makes these runs instead.
"""

from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from experiments.study import plan
from experiments.study.ledger import Ledger


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    # The slow imports wait until they are needed, so that --help and mistakes are answered at once.
    from experiments.study.schedule import claim_trials, with_tuned_settings
    from experiments.study.tables import stage_tables

    stage = plan.STAGES[args.stage]
    for trial_stage, trial in claim_trials(stage, args.only, args.out, args.scores):
        from experiments.study.twin.running import make_run

        make_run(trial, trial_stage.splits, args.samples, args.noise, args.out, args.scores)
    ledger = Ledger.read(args.scores)
    print(stage_tables(with_tuned_settings(stage, ledger), ledger))


def _parser() -> Parser:
    parser = Parser("experiments.study.twin", description=__doc__)
    stages = [plan.PAPER_SIZE.name, plan.RESNET110.name]
    add = parser.add_argument
    add("stage", type=str.lower, choices=stages, nargs="?", default=stages[0], help="default: %(default)s")
    add("--samples", type=Path, required=True, metavar="DIR", help="the study's data")
    add("--noise", type=Path, required=True, metavar="DIR", help="the noise that another stage mined")
    add("--scores", type=Path, required=True, metavar="FILE")
    add("--out", type=Path, default="runs/twin", metavar="DIR", help="for checkpoints. Default: %(default)s")
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*/seed-0'")
    return parser


if __name__ == "__main__":
    main()
