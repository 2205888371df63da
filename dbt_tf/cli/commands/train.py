"""Train one model on your own files.

    dbt-tf train photos --out run

That fits a classifier and a gate on a frozen public network, in minutes on a CPU.
The run can then predict, be evaluated and be exported.
"""

import argparse
import json

from dbt_tf import api
from dbt_tf.cli import flags
from dbt_tf.recipes.methods import METHODS
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import cluster
from dbt_tf.training.own_data import OwnTrainer, preset_to_train
from dbt_tf.utils.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_own_data_flags(parser)
    about = f"{', '.join(METHODS)} (default: dbt, or if frozen and without --noise, baseline)"
    parser.add_argument("--method", type=str.lower, choices=METHODS, metavar="NAME", help=about)
    flags.add_recipe_flags(parser)


def main(args: argparse.Namespace) -> None:
    if args.dry_run:
        job = flags.job_of(args)
        trainer = OwnTrainer(job, preset_to_train(job, args.preset, args.method), args.outside)
        print(json.dumps(trainer.dry_run(trainer.single_job(args.method, args.seed)), indent=2))
        return
    if args.out is None:
        raise InputError("--out is required, unless this is a --dry-run")
    model = api.train(**flags.keywords(args, "dry_run"))
    if cluster.is_chief():
        print(f"{model.scores}\nreport: {RunFolder(args.out).report}")
