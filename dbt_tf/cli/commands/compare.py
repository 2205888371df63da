"""Find out whether DBT helps on your own files, with error bars.

    dbt-tf compare photos --out comparison --preset finetune

With each seed, it trains the baseline, DBT, a background class, outlier exposure,
and a control that gets DBT's noise without its detection loss. It first says
how long that will take. Without --out, the results go to runs/compare-NAME.
"""

import argparse
import json

from dbt_tf import api
from dbt_tf.cli import flags
from dbt_tf.recipes.methods import COMPARED, METHODS
from dbt_tf.training.comparing import Series, default_folder
from dbt_tf.training.own_data import OwnData, preset_to_compare


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_own_data_flags(parser)
    about = f"those to run, of {', '.join(METHODS)}. The baseline and dbt always run"
    parser.add_argument(
        "--methods", type=str.lower, nargs="+", choices=METHODS, default=COMPARED, metavar="NAME", help=about
    )
    flags.add_recipe_flags(parser, seeds=5)


def main(args: argparse.Namespace) -> None:
    if args.dry_run:
        args.out = args.out or default_folder(args.data)
        job = flags.job_of(args)
        own = OwnData(job, preset_to_compare(job, args.preset), args.outside)
        print(json.dumps(Series(own, args.methods, args.seeds).dry_run(), indent=2))
    else:
        print(api.compare(**flags.keywords(args, "dry_run")))
