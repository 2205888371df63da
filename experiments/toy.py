"""Three bits in Gaussian noise, classified on the unit circle with and without a noise class (Fig. 7).

    python -m experiments.toy

The paper says that the noise class pushes the other classes together. This draws
seed 0, and measures the angle from each class to its nearest over all seeds.
"""

from dataclasses import replace
from pathlib import Path
from typing import cast

from dbt_tf.cli.experiment import Experiment
from dbt_tf.cli.flags import add_recipe_flags, list_settings
from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.recipes.recipe import ToyRecipe
from dbt_tf.training.jobs import Job
from dbt_tf.training.running import finish_all
from dbt_tf.utils.files import require_replaceable, write_bytes

RECIPE = ToyRecipe(
    split=1,
    noise_ratio=1 / 8,  # as many rows as any other class has
    batch_size=256,
    steps=2000,
    optimizer="adam",
    learning_rate=0.03,
    decay_at=(1600,),
    weight_decay=0.0,
    log_every=500,
    evaluate_every=2000,
    checkpoint_every=2000,
)
EXPERIMENT = Experiment("toy", __doc__, {"toy": RECIPE})

_METHODS = {"baseline": "8 classes", "background-class": "8 classes and a noise class"}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.toy", description=__doc__, epilog=list_settings(EXPERIMENT.presets))
    parser.add_argument("--out", type=Path, default="runs/toy", metavar="DIR", help="default: %(default)s")
    add_recipe_flags(parser, seeds=5)
    args = parser.parse_args(argv)
    job = Job(Path(), (), None, preset="toy", settings=tuple(args.settings))
    runs = {method: replace(job, method=method).seeded(args.out / method, args.seeds) for method in _METHODS}
    require_replaceable(picture := args.out / "figure-7.png")
    finish_all(EXPERIMENT, [job for jobs in runs.values() for job in jobs])
    _report(runs, picture)


def _report(runs: dict[str, list[Job]], picture: Path) -> None:
    import numpy as np

    from dbt_tf.evaluation.statistics import plus_minus
    from dbt_tf.paper.angles import class_angles
    from dbt_tf.paper.bits import LABELS, WORDS, draw
    from dbt_tf.paper.figures import circles
    from dbt_tf.reporting.rows import markdown

    inputs = draw(cast(ToyRecipe, EXPERIMENT.settings(runs["baseline"][0])).deviation)
    panels, measured = {}, {}
    for method, jobs in runs.items():
        models = [job.folder.load() for job in jobs]
        features = [np.asarray(model(inputs.validation)) for model in models]
        angles = [class_angles(rows, LABELS)["min_inter"] for rows in features]
        accuracies = [100 * job.folder.metrics()["validation/top1_accuracy"] for job in jobs]
        measured[method] = np.array([angles, accuracies])
        noise = None if method == "baseline" else np.asarray(models[0](inputs.noise))
        panels[f"{_METHODS[method]}\nnearest class at {angles[0]:.1f}° on average"] = features[0], noise
    write_bytes(picture, circles(panels, LABELS, [f"{word:03b}" for word in range(len(WORDS))]))

    rows = [[_METHODS[method], *map(plus_minus, values)] for method, values in measured.items()]
    differences = measured["background-class"] - measured["baseline"]
    rows.append(["difference", *(plus_minus(values, "+") for values in differences)])
    print(markdown(["", "Angle to the nearest class (°)", "Accuracy (%)"], rows))
    print(f"\nMeans over {len(angles)} paired seed(s); ± gives the 95% interval.\npicture: {picture}")


if __name__ == "__main__":
    main()
