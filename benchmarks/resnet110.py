"""Tests DBT with the paper's ResNet-110, on any backend of Keras. It needs a GPU, but no TensorFlow.

    KERAS_BACKEND=jax python -m benchmarks.resnet110 --samples samples --noise noise --out resnet110

The same command resumes, within a run too. The plan was committed before its first run:

- The metric is top-1 accuracy after the last step, and every seed counts.
- The baseline is tuned first, on a fifth of CIFAR-100's training images. With a fifth of He's data, his
  weight decay is the setting in most doubt. Every later arm takes the best, and DBT is not tuned.
- The primary comparison is `dbt` against `baseline` on CIFAR-100. DBT's detection is credited only if `dbt`
  also beats `detection-off`.
- Then comes Table 8's row for a fifth of CIFAR-10, with the same settings.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

import dbt_tf
from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.reading import read_examples
from dbt_tf.evaluation.statistics import finding, plus_minus
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.files import replacing
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say
from experiments import cifar

# The paper's recipe in Table 8's last rows, with He's 164 epochs in place of his steps.
RECIPE = cifar.PAPER.resolve({"steps": 12_800, "precision": "mixed_bfloat16", "checkpoint_every": 500})
WEIGHT_DECAYS = (1e-4, 5e-4, 2e-3, 5e-3)
TUNING_SEEDS, SEEDS = range(500, 502), range(510, 515)
METHODS = {"cifar100": ("baseline", "dbt", "detection-off"), "cifar10": ("baseline", "dbt")}


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("benchmarks.resnet110", description=__doc__)
    add = parser.add_argument
    add("--samples", type=existing, required=True, metavar="DIR", help="holds cifar100 and cifar10")
    add("--noise", type=existing, required=True, metavar="DIR", help="patches from data_prep.background")
    add("--out", type=Path, default="runs/resnet110", metavar="DIR", help="default: %(default)s")
    args = parser.parse_args(argv)
    data = {name: existing(str(args.samples / name)) for name in METHODS}
    trial = functools.partial(train, noise=args.noise, checkpoints=args.out / "checkpoints")

    decays = {f"decay={x}": {"weight_decay": x, "validation_share": 0.2} for x in WEIGHT_DECAYS}
    on_validation = functools.partial(trial, data=data["cifar100"], method="baseline")
    print(tuning := dbt_tf.study(on_validation, decays, seeds=TUNING_SEEDS, out=args.out / "tuning"))
    best = decays[max(decays, key=lambda arm: tuning.results["scores"]["accuracy"][arm]["mean"])]
    for name, methods in METHODS.items():
        arms = {method: {"method": method, "weight_decay": best["weight_decay"]} for method in methods}
        summary = dbt_tf.study(
            functools.partial(trial, data=data[name]), arms, seeds=SEEDS, out=args.out / name
        )
        print(summary)
        if "detection-off" in arms:
            dbt, off = (summary.results["scores"]["accuracy"][x]["by_seed"] for x in ("dbt", "detection-off"))
            gains = 100 * np.subtract(dbt, off)
            print(f"dbt against detection-off: {plus_minus(gains, '+')}, {finding(gains)}")


def train(seed: int, data: Path, noise: Path, checkpoints: Path, **settings: Any) -> float:
    """Return the accuracy on validation data if `settings` set any aside, and otherwise on the test data."""
    recipe = replace(RECIPE, seed=seed, **settings)
    examples, patches = read_examples(data, recipe), open_noise(noise).train
    scored = examples.parts["validation" if recipe.validation_share else "test"]
    images, background, unseen = (
        x.load(range(len(x)), recipe.image_size) for x in (examples.train.rows, patches, scored.rows)
    )
    keras.config.set_dtype_policy(recipe.precision)
    model, mean = compiled(recipe, examples.train.classes), images.mean(axis=0, dtype=np.float32)
    checkpoint = checkpoints / f"{digest(repr(recipe), images, background)}.weights.h5"
    if checkpoint.exists():
        model.load_weights(checkpoint)
    checkpoints.mkdir(parents=True, exist_ok=True)
    while (step := int(model.optimizer.iterations.numpy())) < recipe.steps:
        steps = range(step, min(step + recipe.checkpoint_every, recipe.steps))
        stream = batches(images, examples.train.labels, background, recipe, steps)
        (loss,) = model.fit(stream, steps_per_epoch=len(steps), shuffle=False, verbose=0).history["loss"]
        with replacing(checkpoint) as draft:
            model.save_weights(draft)
        say(f"step {steps.stop:,} of {recipe.steps:,}: loss {loss:.3f}")
    logits = model.inference_model().predict(unseen - mean, batch_size=500, verbose=0)
    return float(np.mean(logits.argmax(axis=1) == scored.labels))


def compiled(recipe: ClassificationRecipe, classes: int) -> dbt_tf.DBTModel:
    """Return He's recipe in stock Keras. The decay is a penalty, as SGD's own would bypass the momentum."""
    backbone = dbt_tf.backbones.build(recipe.backbone, (recipe.image_size, recipe.image_size, 3), classes)
    loss = "binary_crossentropy" if recipe.detects else None
    model = dbt_tf.DBTModel(backbone, recipe.split, detection_loss=loss, noise_label=None)
    for weight in model.trainable_weights:
        weight.regularizer = keras.regularizers.L2(recipe.weight_decay / 2)
    last_steps = [step - 1 for step in (recipe.warmup_steps, *recipe.decay_at)]
    rates = [recipe.learning_rate * factor for factor in (0.1, 1, 0.1, 0.01)]
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay(last_steps, rates)
    crossentropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(schedule, recipe.momentum), crossentropy, auto_scale_loss=False)
    model.optimizer.build(model.trainable_weights)
    return model


def batches(
    images: np.ndarray, labels: np.ndarray, noise: np.ndarray, recipe: ClassificationRecipe, steps: range
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield shifted and mirrored batches. The labelled rows depend on the seed and the step alone."""
    mean, side, shift = images.mean(axis=0, dtype=np.float32), recipe.image_size, recipe.shift

    def drawn(source: np.ndarray, size: int, step: int, stream: int) -> tuple[np.ndarray, np.ndarray]:
        epochs, places = np.divmod(step * size + np.arange(size), len(source))
        orders = {
            x: np.random.default_rng([recipe.seed, stream, x]).permutation(len(source)) for x in set(epochs)
        }
        rows = np.array([orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)])
        padded = np.full((size, side + 2 * shift, side + 2 * shift, 3), mean.mean(axis=(0, 1)))
        padded[:, shift : shift + side, shift : shift + side] = source[rows]
        rng = np.random.default_rng([recipe.seed, stream, step, 1])
        crops = np.lib.stride_tricks.sliding_window_view(padded, (side, side, 3), axis=(1, 2, 3))
        pixels = crops[np.arange(size), *rng.integers(2 * shift + 1, size=(2, size)), 0]
        return np.where(rng.random((size, 1, 1, 1)) < 0.5, pixels[:, :, ::-1], pixels) - mean, rows

    for step in steps:
        pixels, rows = drawn(images, recipe.batch_size, step, stream=0)
        if recipe.uses_noise:
            background, _ = drawn(noise, round(recipe.batch_size * recipe.noise_ratio), step, stream=1)
            yield {"labelled": pixels, "noise": background}, labels[rows]
        else:
            yield pixels, labels[rows]


if __name__ == "__main__":
    main()
