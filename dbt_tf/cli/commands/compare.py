"""Find out whether DBT helps on your own files, with error bars.

    dbt-tf compare photos --out comparison --preset finetune

With each seed, it trains the baseline, DBT, a background class, outlier exposure,
and a control that gets DBT's noise without its detection loss. It first says
how long that will take. Without --out, the results go to runs/compare-NAME.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from dbt_tf.cli.experiment import add_recipe_flags
from dbt_tf.recipes.defaults import FINETUNE, PRETRAINED
from dbt_tf.recipes.methods import BASELINE, DBT, METHODS
from dbt_tf.runs.comparison import ComparisonFolder
from dbt_tf.training.cluster import require_one_host
from dbt_tf.training.jobs import Job
from dbt_tf.training.own_data import DATA_HELP, OwnTrainer, add_own_flags
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import locked, require_unlocked


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{__doc__}{DATA_HELP}"
    add_own_flags(parser)
    about = f"those to run, of {', '.join(METHODS)}. The baseline and dbt always run"
    usual = [name for name, method in METHODS.items() if method.compared]
    parser.add_argument(
        "--methods", type=str.lower, nargs="+", choices=METHODS, default=usual, metavar="NAME", help=about
    )
    add_recipe_flags(parser, seeds=5)


def main(args: argparse.Namespace) -> None:
    if args.seeds < 2:
        raise InputError(
            "--seeds 1: one seed gives no interval. Use 2 or more, and 5 or more to see a small gain"
        )
    args.out = args.out or Path("runs", f"compare-{args.data.resolve().stem.replace(':', '-')}")
    if args.preset == PRETRAINED:
        raise InputError(f"--preset {PRETRAINED}: its backbone is frozen, so all methods tie. Use {FINETUNE}")
    trainer, folder = OwnTrainer(args, preset_for_hub=FINETUNE), ComparisonFolder(args.out)
    methods = list(dict.fromkeys([BASELINE, DBT, *args.methods]))
    folder.check(args.seeds)
    require_one_host()
    require_unlocked(folder.path)
    jobs = [
        replace(trainer.job, out=folder.run(method, seed).path, method=method, seed=seed)
        for seed in range(args.seeds)
        for method in methods
    ]
    with next((job for job in jobs if job.folder.earlier()), jobs[0]).reading():  # new runs pair with old
        _compare(trainer, folder, jobs, methods, args)


def _compare(
    trainer: OwnTrainer,
    folder: ComparisonFolder,
    jobs: list[Job],
    methods: list[str],
    args: argparse.Namespace,
) -> None:
    recipe = _check_all(trainer, jobs)
    if args.dry_run:
        print(json.dumps({**recipe, "methods": methods, "seeds": args.seeds}, indent=2))
        return
    with locked(folder.path):
        folder.start(trainer.name, methods, args.seeds)
        trainer.finish_all(jobs)
        from dbt_tf.reporting.summary import summarise_comparison

        for job in jobs:
            trainer.score_outside(job)
        print(f"{summarise_comparison(folder)}\n\nreport: {folder.report}")


def _check_all(trainer: OwnTrainer, jobs: list[Job]) -> dict[str, object]:
    """Refuses now what would otherwise stop the series hours later, or leave its runs unpaired."""
    for job in jobs:
        trainer.check(job)
    left = sum(not job.folder.finished() for job in jobs)
    recipe = trainer.dry_run(next(job for job in jobs if job.method == DBT), runs_to_time=left)
    if not recipe["validation_examples"]:
        raise InputError("validation_share=0: the verdict needs a validation split")
    return {key: value for key, value in recipe.items() if key not in ("method", "seed")}
