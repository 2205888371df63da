"""Train one model on your own files.

    dbt-tf train photos --out run

The run can then predict, be evaluated and be exported.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import replace

from dbt_tf.cli.experiment import add_recipe_flags
from dbt_tf.cli.own_data import DATA_HELP, OwnTrainer, add_own_flags
from dbt_tf.cli.scoring import print_evaluation
from dbt_tf.training.recipe import METHODS


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{__doc__}{DATA_HELP}"
    add_own_flags(parser)
    about = f"{', '.join(METHODS)} (default: dbt)"
    parser.add_argument(
        "--method", type=str.lower, choices=METHODS, default="dbt", metavar="NAME", help=about
    )
    add_recipe_flags(parser)


def main(args: argparse.Namespace) -> None:
    trainer = OwnTrainer(args)
    job = replace(trainer.job, method=args.method, seed=args.seed)
    if job.out:
        job.folder.earlier()  # refuses a folder of other files at once
    if args.dry_run:
        print(json.dumps(trainer.rehearse(job), indent=2))
        return
    if not (outcome := trainer.run(job)):
        return
    for name, score in outcome.scores.items():
        print(f"{name} {score}")
    if outside := trainer.outside:
        from dbt_tf.reporting.report import refresh_report
        from dbt_tf.scoring.gate import Calibration, score_outside
        from dbt_tf.scoring.run import Run

        print_evaluation(score_outside(Run(job.folder.path), outside, None, Calibration()), indent="")
        refresh_report(job.folder.path)
    print(f"report: {job.folder.report}")
