"""Train one model on your own files.

    dbt-tf train photos --out run --preset pretrained

That fits a classifier and a gate on a frozen public network, in minutes on a CPU.
The run can then predict, be evaluated and be exported.
"""

import argparse
import json
from dataclasses import replace

from dbt_tf.cli.experiment import add_recipe_flags, print_scores
from dbt_tf.cli.scoring import print_evaluation
from dbt_tf.recipes.defaults import FINETUNE, PRETRAINED
from dbt_tf.recipes.methods import BASELINE, DBT, METHODS
from dbt_tf.training.own_data import DATA_HELP, OwnTrainer, add_own_flags
from dbt_tf.utils.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{__doc__}{DATA_HELP}"
    add_own_flags(parser)
    about = f"{', '.join(METHODS)} (default: dbt, or if frozen and without --noise, baseline)"
    parser.add_argument("--method", type=str.lower, choices=METHODS, metavar="NAME", help=about)
    add_recipe_flags(parser)


def main(args: argparse.Namespace) -> None:
    trainer = OwnTrainer(args, preset_for_hub=PRETRAINED)
    job = replace(trainer.job, method=_method(args, trainer.job.preset), seed=args.seed)
    if job.out:
        job.folder.earlier()  # refuses a folder of other files at once
    if args.dry_run:
        print(json.dumps(trainer.dry_run(job), indent=2))
        return
    if outcome := trainer.run(job):
        print_scores(outcome)
        if evaluation := trainer.score_outside(job):
            print_evaluation(evaluation, indent="")
        print(f"report: {job.folder.report}")


def _method(args: argparse.Namespace, preset: str) -> str:
    if preset != PRETRAINED:
        return args.method or DBT
    if args.method not in (None, method := DBT if args.noise else BASELINE):
        raise InputError(
            f"--method {args.method}: --preset {PRETRAINED} fits DBT's head if it has --noise, and is the "
            f"baseline if not. For more, use --preset {FINETUNE}"
        )
    return method
