"""Trains a baseline and DBT on handwritten digits laid on photos. Needs no download.

    python -m experiments.quickstart

It shows the workflow in a few minutes on a CPU. One seed cannot show whether DBT helps.
"""

from dataclasses import replace
from pathlib import Path

from data_prep import digits
from dbt_tf.cli.experiment import Experiment
from dbt_tf.cli.flags import add_recipe_flags, list_settings
from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.training.cluster import require_one_host
from dbt_tf.training.jobs import Job
from dbt_tf.training.running import run
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import claim_folder

RECIPE = ClassificationRecipe(
    backbone="resnet8",
    image_size=digits.SIZE,
    batch_size=64,
    steps=400,
    learning_rate=0.1,
    decay_at=(280, 360),
    flip=False,
    shift=1,
    jitter=0.2,
    validation_share=0.2,
    check_head=True,
    log_every=50,
    evaluate_every=100,
    checkpoint_every=100,
)
EXPERIMENT = Experiment("quickstart", __doc__, {"quickstart": RECIPE})


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.quickstart", description=__doc__, epilog=list_settings(EXPERIMENT.presets))
    parser.add_argument(
        "--out", type=Path, default="runs/quickstart", metavar="DIR", help="default: %(default)s"
    )
    add_recipe_flags(parser)
    args = parser.parse_args(argv)
    require_one_host()
    claim_folder(args.out, "data/digits.json", "train_digits")
    data, methods = args.out / "data", ("baseline", "dbt")
    job = Job(
        data, (data / "noise",), None, preset="quickstart", seed=args.seed, settings=tuple(args.settings)
    )
    jobs = [replace(job, out=args.out / method, method=method) for method in methods]
    for job in jobs:
        EXPERIMENT.settings(job)  # a wrong setting is refused before anything is written
    digits.write_digits(data)
    outcomes = [run(EXPERIMENT, job) for job in jobs]
    from dbt_tf.reporting.report import write_report

    write_report(report := args.out / "report.html", "quickstart", outcomes)
    for outcome in outcomes:
        print(f"{outcome.recipe.method:<8} test/top1_accuracy {outcome.scores['test/top1_accuracy']}")
    say("One seed cannot show whether DBT helps. Repeat with --seed and another --out.")
    print(f"report: {report}")


if __name__ == "__main__":
    main()
