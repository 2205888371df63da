"""Shows that each of the paper's full-size networks learns. It takes about 90 minutes on two cores.

    DBT_TF_SAMPLES=samples pytest -s -n0 tests/opt_in/check_learning.py -k 'not baseline'

Each must memorise 64 real examples of 8 classes, to 95% in inference mode. It has its recipe's loss and
optimiser, a batch of 8, the rate scaled to that, and neither warm-up nor augmentation. Where DBT fails, try
the baseline too.
"""

from dataclasses import replace
from itertools import chain

import keras
import numpy as np
import pytest

from data_prep import background
from dbt_tf.data.examples import TRAIN, Examples, Labelled
from dbt_tf.data.folders import find_media
from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.names import IMAGE, SOUND
from dbt_tf.data.reading import read_examples
from dbt_tf.training import assembly
from dbt_tf.training.assembly import step_function
from dbt_tf.training.devices import Devices
from dbt_tf.training.tasks.task import task_type
from experiments import cifar, face_casia, face_inception, face_ms1mv2, face_sphere64, imagenet, speaker

CLASSES, EACH, BATCH, MOST_STEPS, LOOK_EVERY = 8, 8, 8, 2000, 16
PLAIN = {
    "flip": False,
    "shift": 0,
    "crop": False,
    "jitter": 0.0,
    "lighting": 0.0,
    "epochs": 0,
    "decay_at": (),
}
RECIPES = {
    module.EXPERIMENT.presets[preset].backbone: (module.EXPERIMENT, preset, data)
    for module, preset, data in [
        (cifar, "paper", "cifar10/train"),
        (cifar, "paper-resnext", "cifar10/train"),
        (imagenet, "paper", "animal_faces"),
        (speaker, "paper", "librispeech/LibriSpeech/train-clean-5"),
        *((x, "paper", "faces_small") for x in (face_casia, face_ms1mv2, face_inception, face_sphere64)),
    ]
}


@pytest.fixture(scope="module")
def patches(samples, tmp_path_factory):
    out = tmp_path_factory.mktemp("patches") / "noise"
    background.main([str(samples / "lfw_photos/images"), "--out", str(out), "--count", "300"])
    return out


def opened(backbone, samples, patches, few=True, **changes):
    experiment, preset, folder = RECIPES[backbone]
    recipe = experiment.presets[preset]
    recipe = replace(recipe, **{k: v for k, v in PLAIN.items() if hasattr(recipe, k)}, **changes)
    sounds, root = experiment is speaker.EXPERIMENT, samples / folder
    if folder == "faces_small":
        train = read_examples(root, recipe).train
    else:
        paths, _ = find_media(root, SOUND if sounds else IMAGE)
        rows = (SoundFiles if sounds else ImageFiles)(root, paths)
        train = Labelled.numbered(rows, np.array([path.partition("/")[0] for path in paths]))
    train = first_examples(train) if few else train
    data = Examples(root, train.rows, train.labels, np.full(len(train.labels), TRAIN, np.uint8))
    kind, noise = task_type(recipe), [] if sounds else [patches]
    return kind(recipe, data, kind.read_noise(recipe, data, noise) if recipe.uses_noise else None)


def first_examples(train):
    classes = np.flatnonzero(np.bincount(train.labels) >= EACH)[:CLASSES]
    rows = np.concatenate([np.flatnonzero(train.labels == label)[:EACH] for label in classes])
    return Labelled(train.rows.select(rows), np.repeat(np.arange(CLASSES, dtype=np.int32), EACH))


def training(task, steps):
    """The model, and an iterator that makes each step and gives its logs."""
    model = assembly.build_model(task)
    step = step_function(model, Devices.local().strategy, task.recipe.accumulate)
    batches = iter(assembly.replica_batches(task, range(steps), replicas=1))
    return model, (step(batches) for _ in range(steps))


@pytest.mark.parametrize("method", ["dbt", "baseline"])
@pytest.mark.parametrize("backbone", RECIPES)
def test_it_memorises(backbone, method, samples, patches):
    experiment, preset, _ = RECIPES[backbone]
    rate = experiment.presets[preset].learning_rate * BATCH / experiment.presets[preset].batch_size
    task = opened(
        backbone, samples, patches, method=method, batch_size=BATCH, learning_rate=rate, warmup_steps=0
    )
    model, steps = training(task, MOST_STEPS)
    outputs, train, accuracy = task.feed(model), task.data.train, 0.0
    for number, logs in enumerate(steps, start=1):
        if number % LOOK_EVERY == 0:
            accuracy, loss = np.mean(outputs(train.rows).argmax(axis=1) == train.labels), float(logs["loss"])
            print(
                f"{backbone}, {method}: step {number}, loss {loss:.3f}, accuracy {accuracy:.3f}", flush=True
            )
            if accuracy >= 0.95 or not np.isfinite(loss):
                break
            model.reset_metrics()
    keras.utils.clear_session()
    assert accuracy >= 0.95


@pytest.mark.parametrize("warmup", [0, face_sphere64.PAPER.warmup_steps])
def test_sphere64_needs_its_warmup_to_keep_faces_apart_at_the_papers_batch(warmup, samples, patches):
    """Without batch norm, accumulation is exact."""
    task = opened("sphere64", samples, patches, few=False, accumulate=16, warmup_steps=warmup)
    model, steps = training(task, 2)
    embed, faces = task.feed(model.backbone), first_examples(task.data.train).rows.select(np.arange(0, 64, 8))
    for number, logs in enumerate(chain([{"loss": np.nan}], steps)):
        norms = np.linalg.norm(embeddings := embed(faces), axis=1, keepdims=True)
        cosine = ((embeddings / norms) @ (embeddings / norms).T)[np.triu_indices(CLASSES, 1)].mean()
        print(
            f"step {number}: loss {logs['loss']:.2f}, norm {norms.mean():.2f}, cosine {cosine:.4f}",
            flush=True,
        )
        model.reset_metrics()
    assert (cosine < 0.99) == bool(warmup)
