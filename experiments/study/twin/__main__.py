"""Makes runs of the study's `paper-size` stage in plain Keras, on any backend.

    KERAS_BACKEND=jax python -m experiments.study.twin --samples samples \\
        --noise runs/study/noise --scores scores.jsonl

It keeps no checkpoint. Copies that work side by side each need their own --only.
With TensorFlow, `python -m experiments.study paper-size` makes these runs instead.
"""

import time
from pathlib import Path

import numpy as np

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.data.datasets.folders import open_splits
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.utils.progress import say
from experiments.study import ledger, plan
from experiments.study.design import Trial

_REPORTS = 10


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.study.twin", description=__doc__)
    add = parser.add_argument
    add("--samples", type=Path, required=True, metavar="DIR", help="the study's data")
    add("--noise", type=Path, required=True, metavar="DIR", help="the noise that another stage mined")
    add("--scores", type=Path, required=True, metavar="FILE")
    add("--only", default="*", metavar="PATTERN", help="make only the runs so named, as in '*/seed-0'")
    args = parser.parse_args(argv)
    trials = plan.PAPER_SIZE.named(args.only)
    args.scores.touch()
    for trial in trials:
        if ledger.Ledger.read(args.scores).scores(trial) is None:
            _make(trial, args.samples, args.noise, args.scores)


def _make(trial: Trial, samples: Path, noise_folder: Path, scores: Path) -> None:
    recipe = trial.recipe()
    train, test, _ = open_splits(samples / trial.problem.data, "test")
    noise = open_noise(noise_folder).train
    images, test_images, noise_images = (
        pool.load(range(len(pool)), recipe.image_size) for pool in (train.rows, test.rows, noise)
    )
    import keras

    from dbt_tf import backbones
    from experiments.study.twin.training import batches, joint_model

    keras.config.set_dtype_policy(recipe.precision)
    keras.utils.set_random_seed(recipe.seed)
    backbone = backbones.build(recipe.backbone, images.shape[1:], train.classes)
    start = time.monotonic()

    def report(part: int, logs: dict[str, float]) -> None:
        seconds = time.monotonic() - start
        say(f"{trial.name}: part {part + 1} of {_REPORTS}, loss {logs['loss']:.3f}, {seconds:.0f} s")

    joint_model(backbone, recipe).fit(
        batches(images, train.labels, noise_images, recipe),
        epochs=_REPORTS,
        steps_per_epoch=recipe.steps // _REPORTS,
        shuffle=False,
        verbose=0,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=report)],
    )
    seconds = round(time.monotonic() - start, 1)
    logits = backbone.predict(test_images - images.mean(axis=0, dtype=np.float32), batch_size=500, verbose=0)
    ledger.append(
        scores,
        trial,
        {"test/accuracy": float(np.mean(logits.argmax(axis=1) == test.labels))},
        data={"data": train.fingerprint()} | ({"noise": noise.fingerprint()} if recipe.detects else {}),
        training_seconds=seconds,
        twin=keras.config.backend(),
    )


if __name__ == "__main__":
    main()
