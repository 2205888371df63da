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
    parser = Parser("experiments.study.twin", description=__doc__)
    add, stages = parser.add_argument, [plan.PAPER_SIZE.name, plan.RESNET110.name]
    add("stage", type=str.lower, choices=stages, nargs="?", default=stages[0], help="default: %(default)s")
    add("--samples", type=Path, required=True, metavar="DIR", help="the study's data")
    add("--noise", type=Path, required=True, metavar="DIR", help="the noise that another stage mined")
    add("--scores", type=Path, required=True, metavar="FILE")
    add("--out", type=Path, default="runs/twin", metavar="DIR", help="for checkpoints. Default: %(default)s")
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*/seed-0'")
    args = parser.parse_args(argv)
    from experiments.study.effects import stage_tables
    from experiments.study.schedule import claims, settled

    stage = plan.STAGES[args.stage]
    for part, trial in claims(stage, args.only, args.out, args.scores):
        from experiments.study.twin.running import make

        make(trial, part.splits, args.samples, args.noise, args.out, args.scores)
    ledger = Ledger.read(args.scores)
    print(stage_tables(settled(stage, ledger), ledger))


if __name__ == "__main__":
    main()
