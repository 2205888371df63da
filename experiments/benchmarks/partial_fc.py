"""Measures a training step's time and peak memory, with and without Partial FC's class sampling.

    python -m experiments.benchmarks.partial_fc

The backbone is tiny and the images are made up, so the cost is that of the class matrix:
512 weights for each class, and a batch of 256. Each row is a process of its own.
"""

import statistics
import time

from dbt_tf.cli.startup import Parser, at_least, user_errors
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.progress import say
from experiments.benchmarks.measuring import isolated, peak_gigabytes

_TIMED_STEPS = 5


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.benchmarks.partial_fc", description=__doc__)
    parser.add_argument("--classes", type=at_least(256), nargs="+", default=[85_742, 1_000_000], metavar="N")
    rows = []
    for classes in parser.parse_args(argv).classes:
        for share in (1.0, 0.1):
            say(f"{classes:,} classes, class_sample={share}")
            try:
                cells = isolated(_measure, classes, share)
            except ChildProcessError as error:
                cells = [str(error), "", ""]
            rows.append([f"{classes:,}", str(share), *cells])
    print(markdown(["Classes", "class_sample", "Step (s)", "Peak RAM (GB)", "Peak on GPU 0 (GB)"], rows))


def _measure(classes: int, share: float) -> list[str]:
    start_tensorflow()
    import tensorflow as tf

    from dbt_tf.faces.task import FaceTask
    from dbt_tf.training import assembly
    from dbt_tf.training.assembly import step_function
    from dbt_tf.training.devices import Devices, gpus
    from experiments.benchmarks.made_up_faces import made_up_data

    recipe = FaceRecipe(
        method="baseline", backbone="iresnet_small", image_size=16, batch_size=256, class_sample=share
    )
    task, devices = FaceTask(recipe, made_up_data(classes, recipe.image_size), None), Devices.local()
    with devices.strategy.scope():
        step = step_function(assembly.build_model(task), devices.strategy, passes=1)
    dataset = assembly.replica_batches(task, range(2 + _TIMED_STEPS), devices.replicas)
    batches, seconds = iter(devices.strategy.distribute_datasets_from_function(lambda _: dataset)), []
    for _ in range(2 + _TIMED_STEPS):
        began = time.monotonic()
        step(batches)
        tf.test.experimental.sync_devices()
        seconds.append(time.monotonic() - began)
    gpu = f"{tf.config.experimental.get_memory_info('GPU:0')['peak'] / 1e9:.1f}" if gpus() else ""
    return [f"{statistics.median(seconds[-_TIMED_STEPS:]):.2f}", f"{peak_gigabytes():.1f}", gpu]


if __name__ == "__main__":
    main()
