"""He's CIFAR recipe on any Keras backend, for a GPU on which TensorFlow is not available.

It uses the library's `DBTModel`, readers and backbone. The library's optimiser and augmentation need
TensorFlow, so `twin_parts` has them a second time, and the tests check that both versions agree.
"""

import math
import time
from pathlib import Path

import keras
import numpy as np

from benchmarks.resnet110.stages import Outcome, Trial
from benchmarks.resnet110.twin_parts import batches, compile_model
from dbt_tf import backbones
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.reading import read_examples
from dbt_tf.utils.files import replacing
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

_CHECKPOINTS = 10


def train(trial: Trial, samples: Path, noise: Path, out: Path) -> Outcome:
    """Train a trial or resume it, with a checkpoint after each tenth of its steps, and score it."""
    recipe = trial.recipe()
    data = read_examples(samples / trial.data, recipe)
    patches, scored = open_noise(noise).train, data.parts[trial.split]
    train_pixels, noise_pixels, scored_pixels = (
        images.load(range(len(images)), recipe.image_size)
        for images in (data.train.rows, patches, scored.rows)
    )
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
    notes: dict[str, object] = {"data": fingerprints, "twin": keras.config.backend()}
    if first_step > 0:
        notes["resumed_after"] = first_step  # the time of the earlier steps is unknown
    else:
        notes["training_seconds"] = round(time.monotonic() - began, 1)

    mean_image = train_pixels.mean(axis=0, dtype=np.float32)
    logits = model.inference_model().predict(scored_pixels - mean_image, batch_size=500, verbose=0)
    return Outcome(float(np.mean(logits.argmax(axis=1) == scored.labels)), notes)
