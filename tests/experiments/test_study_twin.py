import itertools
from dataclasses import replace

import keras
import made_up
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf import DBTModel, backbones
from dbt_tf.data.pipeline.augment import Augmentation
from dbt_tf.training.optimizer import build_optimizer
from experiments.study import plan
from experiments.study.ledger import Ledger
from experiments.study.twin import __main__ as twin
from experiments.study.twin.training import batches, joint_model

BASELINE, DBT = (
    replace(trial.recipe(), batch_size=4, shift=1, warmup_steps=1, decay_at=(2, 3), weight_decay=0.1)
    for trial in plan.PAPER_SIZE.named("*/seed-0")
)
IMAGES, NOISE = (np.stack([made_up.texture([kind, n], 8, 8) for n in range(6)]) for kind in (6, 7))
LABELS = np.arange(6)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [BASELINE, DBT], ids=lambda recipe: recipe.method)
def test_it_trains_as_the_product_does_through_the_whole_schedule(recipe):
    def backbone():
        keras.utils.set_random_seed(0)
        return backbones.build("resnet8", (8, 8, 3), 6)

    model = joint_model(trained := backbone(), recipe)
    product = DBTModel(backbone(), recipe.split, **{} if recipe.detects else {"detection_loss": None})
    product.compile(build_optimizer(recipe), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    if recipe.detects:
        product.detector.head.set_weights(model.get_layer("detection_head").get_weights())
    for pixels, targets in itertools.islice(batches(IMAGES, LABELS, NOISE, recipe), 4):
        model.train_on_batch(pixels, targets)
        product.train_on_batch(pixels, np.append(targets[0], [-1, -1]) if recipe.detects else targets)
    for ours, wanted in zip(trained.get_weights(), product.backbone.get_weights(), strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-4)


def test_it_makes_the_views_that_the_product_makes():
    image, mean = IMAGES[:1], IMAGES[0].astype(np.float32)
    ours, _ = next(batches(image, LABELS, NOISE, replace(BASELINE, batch_size=300)))
    augmentation = Augmentation(flip=True, shift=1, fill=tuple(mean.mean(axis=(0, 1))))
    wanted = augmentation(tf.repeat(image, 300, axis=0), [0, 0]).numpy() - mean
    np.testing.assert_allclose(np.unique(ours, axis=0), np.unique(wanted, axis=0), atol=1e-3)


def test_both_methods_see_the_same_epochs():
    plain, mixed = (list(itertools.islice(batches(IMAGES, LABELS, NOISE, x), 3)) for x in (BASELINE, DBT))
    for (pixels, labels), (more, (same, is_real)) in zip(plain, mixed, strict=True):
        assert (more[is_real[:, 0] == 1] == pixels).all()
        assert (same == labels).all()
    first, second = np.concatenate([labels for _, labels in plain]).reshape(2, 6).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == LABELS.tolist()


@pytest.mark.slow
def test_the_command_enters_a_run_once_and_says_what_made_it(tmp_path, monkeypatch):
    made_up.write_classes(tmp_path / "cifar100")
    noise, block = made_up.write_noise(tmp_path / "noise"), plan.PAPER_SIZE.blocks[0]
    settings = ("backbone=resnet8", "image_size=8", "shift=1", "batch_size=8", "steps=100")
    stage = replace(
        plan.PAPER_SIZE, blocks=[replace(block, problem=replace(block.problem, settings=settings))]
    )
    monkeypatch.setattr(plan, "PAPER_SIZE", stage)
    scores = tmp_path / "scores.jsonl"
    for _ in range(2):
        flags = ["--samples", tmp_path, "--noise", noise, "--scores", scores, "--only", "*/dbt/seed-0"]
        twin.main(list(map(str, flags)))
    (line,) = Ledger.read(scores).lines.values()
    assert (line["run"], line["twin"]) == ("paper-size/cifar100/dbt/seed-0", "tensorflow")
    assert line["scores"]["test/accuracy"] > 0.9
