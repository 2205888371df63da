"""Does DBT help in fine-tuning? Runs `dbt-tf compare --preset finetune` on 1,000 CIFAR-100 labels.

    python -m experiments.pretrained.methods --samples samples

The plan, which was committed before the first run:

- The baseline, DBT and outlier exposure each get seeds 0 to 4. Nothing is tuned.
- The one primary comparison is DBT's top-1 accuracy against the baseline's, on 2,000
  test images. The printed verdict rests on the 200 validation images, and is secondary.
- A gain whose interval lies above zero is a claim only once it holds on fresh seeds.
- The images have 56 pixels, so that two slow cores need under three hours.
- The noise is the study's, shrunk smoothly to CIFAR's size, as sharper noise is a shortcut.
- Outlier exposure's gain lay above zero. So --again makes it and the baseline with seeds
  5 to 9, and it is judged on those alone.

The same command resumes.
"""

from pathlib import Path

import numpy as np

from data_prep import background
from dbt_tf.cli.main import main as dbt_tf
from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.evaluation.statistics import plus_minus
from dbt_tf.recipes.methods import BASELINE
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.files import write_bytes
from experiments.study.plan import REPLICATE

_FLAGS = ("--preset", "finetune", "--set", "image_size=56", "flip=true", "evaluate_every=1000")
_RIVAL = "outlier-exposure"
_FRESH_SEEDS = range(5, 10)
_CIFAR_SIDE = 32


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.pretrained.methods", description=__doc__)
    add = parser.add_argument
    add("--samples", type=existing, metavar="DIR", required=True, help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/finetune", metavar="DIR", help="default: %(default)s")
    add("--again", action="store_true", help="make the fresh seeds instead")
    args = parser.parse_args(argv)
    start_tensorflow()
    from experiments.pretrained.trials import Trials

    trials = Trials(args.samples.resolve(), args.out)
    listing = trials.listing("cifar100", *trials.few_of_cifar(tests=20))
    flags = [str(listing), f"--noise={_small_noise(args.samples, args.out)}", *_FLAGS]
    if args.again:
        _again(flags, args.out / "again")
    else:
        dbt_tf(["compare", *flags, f"--methods={_RIVAL}", "--seeds=5", f"--out={args.out / 'comparison'}"])


def _again(flags: list[str], out: Path) -> None:
    from dbt_tf.runs.finished import Run

    def accuracy(method: str, seed: int) -> float:
        run = out / method / f"seed-{seed}"
        dbt_tf(["train", *flags, f"--method={method}", f"--seed={seed}", f"--out={run}"])
        return 100 * float(Run(run).results["metrics"]["test/top1_accuracy"])

    plain, exposed = np.transpose([[accuracy(x, seed) for x in (BASELINE, _RIVAL)] for seed in _FRESH_SEEDS])
    rows = [
        [name, plus_minus(scores), ", ".join(f"{x:.2f}" for x in scores)]
        for name, scores in {BASELINE: plain, _RIVAL: exposed, "gain": exposed - plain}.items()
    ]
    print(markdown(["Method", "Test accuracy (%)", "Each seed"], rows))


def _small_noise(samples: Path, out: Path) -> Path:
    from dbt_tf.data.noise.likeness import smoothly_shrunk
    from dbt_tf.data.noise.sets import open_noise

    mined, small = REPLICATE.noise, out / "noise"
    sources = [str(samples / name) for name in mined.sources]
    background.main([*sources, f"--out={out / 'patches'}", f"--count={mined.count}"])
    patches = smoothly_shrunk(open_noise(out / "patches").whole, _CIFAR_SIDE)
    small.mkdir(exist_ok=True)
    for number in range(len(patches)):
        write_bytes(small / f"{number:04d}.png", patches.read(number))
    return small


if __name__ == "__main__":
    main()
