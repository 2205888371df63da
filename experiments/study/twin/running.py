"""Makes one run, in parts that each end with a checkpoint, and enters its scores."""

import time
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from dbt_tf import backbones
from dbt_tf.data.datasets.benchmarks import open_benchmark
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.utils.files import replacing
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say
from experiments.study import ledger
from experiments.study.design import Trial
from experiments.study.twin.training import batches, compiled

_PARTS = 10


def make(trial: Trial, splits: Sequence[str], samples: Path, noise: Path, out: Path, scores: Path) -> None:
    recipe = trial.recipe()
    data, background = open_benchmark(samples / trial.problem.data, recipe), open_noise(noise).train
    pools = {name: data.splits[name].rows for name in ("train", *splits)} | {"noise": background}
    pixels = {name: pool.load(range(len(pool)), recipe.image_size) for name, pool in pools.items()}
    marks = {"data": data.train.fingerprint()}
    marks |= {"noise": background.fingerprint()} if recipe.uses_noise else {}

    keras.utils.clear_session()
    keras.config.set_dtype_policy(recipe.precision)
    keras.utils.set_random_seed(recipe.seed)
    model = compiled(backbones.build(recipe.backbone, pixels["train"].shape[1:], data.train.classes), recipe)
    checkpoint = out / f"{trial.name}-{digest(trial.fingerprint(), *marks.values())}.weights.h5"
    if checkpoint.exists():
        model.load_weights(checkpoint)
    first, began = int(model.optimizer.iterations.numpy()), time.monotonic()
    for start in range(first, recipe.steps, part := -(-recipe.steps // _PARTS)):
        steps = range(start, min(start + part, recipe.steps))
        rows = batches(pixels["train"], data.train.labels, pixels["noise"], recipe, steps)
        (loss,) = model.fit(rows, steps_per_epoch=len(steps), shuffle=False, verbose=0).history["loss"]
        with replacing(checkpoint) as draft:
            model.save_weights(draft)
        say(f"{trial.name}: step {steps.stop:,}, loss {loss:.3f}, {time.monotonic() - began:.0f} s")
    timing = {"resumed_after": first} if first else {"training_seconds": round(time.monotonic() - began, 1)}

    found, mean = {}, pixels["train"].mean(axis=0, dtype=np.float32)
    for name in splits:
        logits = model.inference_model().predict(pixels[name] - mean, batch_size=500, verbose=0)
        found[f"{name}/accuracy"] = float(np.mean(logits.argmax(axis=1) == data.splits[name].labels))
    backend = keras.config.backend()
    ledger.append(scores, trial, found, data=marks, **timing, twin=backend, processor=ledger.processor())
    checkpoint.unlink()
