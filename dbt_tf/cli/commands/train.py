"""Train one model on your own files.

    dbt-tf train photos --out run
    dbt-tf train people --preset faces --out face_run

Those fit a classifier or a face recogniser, and a gate, on a frozen public network,
in minutes on a CPU. The run can then predict, be evaluated and be exported.
"""

import argparse
import json

from dbt_tf import api
from dbt_tf.cli import flags
from dbt_tf.faces import preset
from dbt_tf.recipes.methods import METHODS
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training import cluster, running
from dbt_tf.training.own_data import OwnData, preset_to_train
from dbt_tf.utils.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_own_data_flags(parser, with_faces=True)
    about = f"{', '.join(METHODS)} (default: dbt, or for frozen images without noise, baseline)"
    parser.add_argument("--method", type=str.lower, choices=METHODS, metavar="NAME", help=about)
    flags.add_recipe_flags(parser)


def main(args: argparse.Namespace) -> None:
    if args.dry_run:
        print(json.dumps(_dry_run(args), indent=2))
        return
    if args.out is None:
        raise InputError("--out is required, unless this is a --dry-run")
    model = api.train(**flags.keywords(args, "dry_run"))
    if cluster.is_chief():
        print(f"{model.scores}\nreport: {RunFolder(args.out).report}".lstrip())


def _dry_run(args: argparse.Namespace) -> dict[str, object]:
    job = flags.job_of(args)
    if preset.is_for_people(job, args.preset):
        return preset.dry_run(job, args.method, args.seed, args.outside)
    own = OwnData(job, preset_to_train(job, args.preset, args.method), args.outside)
    return running.dry_run(own, own.single_job(args.method, args.seed))
