"""Sweeps k, the number of layers before the detection head, against a paired baseline.

    python -m experiments.split_depth cifar --data cifar10 --noise noise --out sweep \\
        --preset small --splits 1 3 5 --seeds 3

Choosing k is tuning, so the sweep shows the validation score and no other. With a
`paper` preset, add --set validation_share=0.1. The same command resumes.
"""

import argparse
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from dbt_tf.cli.experiment import add_data_flags
from dbt_tf.cli.flags import add_recipe_flags
from dbt_tf.cli.startup import Parser, at_least, user_errors
from dbt_tf.training.jobs import Job
from dbt_tf.training.running import dry_run, finish_all
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import require_replaceable, write_bytes

_EXPERIMENTS = (
    "cifar",
    "imagenet",
    "speaker",
    "face_ms1mv2",
    "face_casia",
    "face_inception",
    "face_sphere64",
)


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    experiment = import_module(f"experiments.{args.experiment}").EXPERIMENT
    if args.preset not in experiment.presets:
        raise InputError(f"--preset {args.preset}: expected {' or '.join(experiment.presets)}")
    if "split" in experiment.presets[args.preset].parse(args.settings):
        raise InputError("--set split: use --splits")
    require_replaceable(picture := args.out / "split_depth.png")
    baselines, sweep = _jobs(args), {split: _jobs(args, split) for split in sorted(set(args.splits))}
    for jobs in (baselines, *sweep.values()):
        experiment.check(jobs[0])
    for jobs in sweep.values():  # a wrong split is refused before the first run, not hours later
        if not dry_run(experiment, jobs[0])["validation_examples"]:
            raise InputError("the sweep needs a validation split. Add --set validation_share=0.1")
    finish_all(experiment, [*baselines, *(job for jobs in sweep.values() for job in jobs)])
    _report(baselines, sweep, picture)


def _jobs(args: argparse.Namespace, split: int | None = None) -> list[Job]:
    job = Job(args.data, tuple(args.noise), None, "baseline", args.preset, settings=tuple(args.settings))
    if split:
        job = replace(job, method="dbt", settings=(*job.settings, f"split={split}"))
    return job.seeded(args.out / (f"dbt-k{split}" if split else "baseline"), args.seeds)


def _report(baselines: list[Job], sweep: dict[int, list[Job]], picture: Path) -> None:
    import numpy as np

    from dbt_tf.evaluation.statistics import plus_minus
    from dbt_tf.paper.figures import effects
    from dbt_tf.reporting.rows import markdown

    metric = next(name for name in baselines[0].folder.metrics() if name.startswith("validation/"))

    def scores(jobs: list[Job]) -> np.ndarray:
        return 100 * np.array([job.folder.metrics()[metric] for job in jobs])

    gains = {split: scores(jobs) - scores(baselines) for split, jobs in sweep.items()}
    rows = [[f"k = {k}", plus_minus(scores(jobs)), plus_minus(gains[k], "+")] for k, jobs in sweep.items()]
    print(markdown(["", f"{metric} (%)", "Gain"], [["baseline", plus_minus(scores(baselines)), ""], *rows]))
    write_bytes(picture, effects(metric, "k", gains))
    print(f"\nMeans over {len(baselines)} paired seed(s); ± gives the 95% interval. The best of several")
    print(f"values flatters itself: confirm it with fresh seeds.\npicture: {picture}")


def _parser() -> Parser:
    parser = Parser("experiments.split_depth", description=__doc__)
    add = parser.add_argument
    add("experiment", type=str.lower, choices=_EXPERIMENTS)
    add_data_flags(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each run")
    add("--splits", type=at_least(1), nargs="+", default=[1, 2, 3, 4, 5], metavar="K", help="default: 1 to 5")
    add("--preset", type=str.lower, default="paper", help="default: paper")
    add_recipe_flags(parser, seeds=3)
    return parser


if __name__ == "__main__":
    main()
