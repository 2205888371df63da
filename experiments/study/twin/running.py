"""Trains and scores one run without TensorFlow, with a checkpoint after each tenth of its steps."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import keras
import numpy as np
from numpy.typing import NDArray

from dbt_tf import backbones
from dbt_tf.data.formats.images import Images
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.reading import read_examples
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.files import replacing
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say
from experiments.study import ledger
from experiments.study.design import Trial
from experiments.study.twin.training import batches, compile_model

_CHECKPOINTS = 10


def make_run(
    trial: Trial, splits: Sequence[str], samples: Path, noise: Path, out: Path, scores_file: Path
) -> None:
    """Train a trial or resume it, and append its accuracy on each of `splits` to the scores file."""
    recipe = cast(ClassificationRecipe, trial.recipe())
    data = read_examples(samples / trial.problem.data, recipe)
    patches = open_noise(noise).train
    train_pixels = _load_all(data.train.rows, recipe.image_size)
    noise_pixels = _load_all(patches, recipe.image_size)
    scored_pixels = {split: _load_all(data.parts[split].rows, recipe.image_size) for split in splits}
    fingerprints = {"data": data.train.fingerprint()}
    if recipe.uses_noise:
        fingerprints["noise"] = patches.fingerprint()

    keras.utils.clear_session()
    keras.config.set_dtype_policy(recipe.precision)
    keras.utils.set_random_seed(recipe.seed)
    backbone = backbones.build(recipe.backbone, train_pixels.shape[1:], data.train.classes)
    model = compile_model(backbone, recipe)
    # The name holds a hash, so that a run with other settings or data never resumes from this checkpoint.
    checkpoint = out / f"{trial.name}-{digest(trial.fingerprint(), *fingerprints.values())}.weights.h5"
    if checkpoint.exists():
        model.load_weights(checkpoint)

    first_step = int(model.optimizer.iterations.numpy())
    steps_per_checkpoint = math.ceil(recipe.steps / _CHECKPOINTS)
    began = time.monotonic()
    for start in range(first_step, recipe.steps, steps_per_checkpoint):
        steps = range(start, min(start + steps_per_checkpoint, recipe.steps))
        stream = batches(train_pixels, data.train.labels, noise_pixels, recipe, steps)
        (loss,) = model.fit(stream, steps_per_epoch=len(steps), shuffle=False, verbose=0).history["loss"]
        with replacing(checkpoint) as draft:
            model.save_weights(draft)
        say(f"{trial.name}: step {steps.stop:,}, loss {loss:.3f}, {time.monotonic() - began:.0f} s")
    timing: dict[str, float]
    if first_step > 0:
        timing = {"resumed_after": first_step}  # the time of the earlier steps is unknown
    else:
        timing = {"training_seconds": round(time.monotonic() - began, 1)}

    mean_image = train_pixels.mean(axis=0, dtype=np.float32)
    scores = {}
    for split, pixels in scored_pixels.items():
        logits = model.inference_model().predict(pixels - mean_image, batch_size=500, verbose=0)
        scores[f"{split}/accuracy"] = float(np.mean(logits.argmax(axis=1) == data.parts[split].labels))
    ledger.append(
        scores_file,
        trial,
        scores,
        data=fingerprints,
        **timing,
        twin=keras.config.backend(),
        processor=ledger.processor(),
    )
    checkpoint.unlink()


def _load_all(images: Images, size: int) -> NDArray[np.uint8]:
    """Return all the images as one array, each resized to `size` pixels a side."""
    return images.load(range(len(images)), size)
