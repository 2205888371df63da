from dataclasses import replace

import keras
import made_up
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.runs.finished import Run
from dbt_tf.utils.errors import InputError
from experiments.study import plan
from experiments.study.design import Arm, Trial
from experiments.study.ideas import changes, models
from experiments.study.ideas.changes import Rows
from experiments.study.ideas.tasks import trainer

ROWS = Rows(np.stack([made_up.texture([4, n]) for n in range(64)]) / 2, np.arange(64) % 5, 5)
MATERIAL = Rows(np.stack([made_up.texture([5, n]) for n in range(64)]) / 4 + 150, np.arange(64) + 7, 100)
PROBLEM = replace(plan.FACES, data="faces", settings=("steps=2", "batch_size=8", "image_size=16"))


def changed(change, material=MATERIAL):
    return change(ROWS, material, np.random.default_rng(0))


def test_a_blend_takes_one_share_of_the_material_for_each_row():
    shares = (changed(changes.Blend(most=0.3)).images - ROWS.images) / (MATERIAL.images - ROWS.images)
    assert np.ptp(shares, axis=(1, 2, 3)).max() < 1e-9
    assert 0 <= shares.min() < 0.05 < 0.25 < shares.max() <= 0.3


def test_a_paste_is_a_square_of_the_material_cut_by_the_edge():
    images = changed(changes.Paste(side=0.5)).images
    covered = images != ROWS.images
    assert (images[covered] == MATERIAL.images[covered]).all()
    heights, widths = covered.any(axis=(2, 3)).sum(1), covered.any(axis=(1, 3)).sum(1)
    assert (covered.sum(axis=(1, 2, 3)) == 3 * heights * widths).all()
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (4, 8, 4, 8)


def test_light_comes_from_where_the_material_is_bright():
    even = MATERIAL._replace(images=np.full_like(MATERIAL.images, 200))
    np.testing.assert_allclose(changed(changes.Relight(), even).images, ROWS.images, rtol=1e-5)
    even.images[:, :, 8:] = 20
    gains = changed(changes.Relight(), even).images.sum(axis=(1, 3)) / ROWS.images.sum(axis=(1, 3))
    assert (gains[:, 0] > 1).all()
    assert (gains[:, -1] < 1).all()


def test_added_classes_say_how_each_row_was_made():
    turned, angles, own = map(
        changed, (changes.TurnedClasses(), changes.AngleClasses(), changes.ImageClasses())
    )
    assert [rows.classes for rows in (turned, angles, own)] == [20, 9, 105]
    for rows in (turned, angles, own):
        assert len(rows.images) == len(rows.labels) == 96
        assert (rows.images[:64] == ROWS.images).all()
        assert (rows.labels[:64] == ROWS.labels).all()
    assert set(turned.labels[64:] // 5) == {1, 2, 3}
    assert set(angles.labels[64:]) == {5, 6, 7, 8}
    for row in range(32):
        turns, label = divmod(turned.labels[64 + row], 5)
        assert label == ROWS.labels[row]
        assert (np.rot90(turned.images[64 + row], -turns) == ROWS.images[row]).all()
        assert (np.rot90(angles.images[64 + row], 5 - angles.labels[64 + row]) == MATERIAL.images[row]).all()
    assert (own.labels[64:] == 5 + MATERIAL.labels[:32]).all()


def compiled(kind, split):
    keras.utils.set_random_seed(0)
    model = kind(backbones.build("resnet8", (16, 16, 3), 5), split)
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    inputs = {"labelled": ROWS.images[:8] / 128, "noise": MATERIAL.images[:16] / 128}
    return model, (
        tf.nest.map_structure(lambda x: tf.constant(x, tf.float32), inputs),
        tf.constant(ROWS.labels[:8]),
    )


def test_mining_keeps_the_noise_that_looks_most_real():
    model, data = compiled(models.Mining, 3)
    noise = data[0]["noise"].numpy()
    hardest = np.argsort(-model.detector_model()(noise)[:, 0])[:4]
    np.testing.assert_array_equal(model._batch(data).inputs[0][8:], noise[hardest])


def test_several_heads_share_the_detection_loss():
    model, data = compiled(models.SeveralHeads, 7)
    inputs, is_real = tf.concat([data[0]["labelled"], data[0]["noise"]], 0), np.arange(24)[:, None] < 8
    losses = []
    for stage, head in enumerate([*model.early_heads, model.detector], start=1):
        cut = keras.Model(model.backbone.input, model.backbone.get_layer(f"stage{stage}_block1_relu2").output)
        logits = head.head(cut(inputs)).numpy()
        losses.append(np.logaddexp(0, np.where(is_real, -logits, logits)).mean())
    logs = model.test_step(data)
    assert float(logs["loss"] - logs["classification_loss"]) == pytest.approx(np.mean(losses), abs=1e-4)
    before = [head.get_weights()[0] for head in model.early_heads]
    model.train_step(data)
    assert all(
        (head.get_weights()[0] != old).any() for head, old in zip(model.early_heads, before, strict=True)
    )


@pytest.fixture
def tried(tmp_path):
    made_up.write_faces(tmp_path / "faces")
    noise = made_up.write_noise(tmp_path / "noise")

    def trainer_and_job(arm):
        trial = Trial("trial", PROBLEM, arm, 0)
        return trainer(trial, ["validation"]), trial.job(tmp_path, noise, tmp_path / "run")

    return trainer_and_job


def test_an_idea_sees_the_baseline_rows_and_depends_on_the_step_alone(tried):
    def batches(steps, *ideas):
        runner, job = tried(Arm("arm", "baseline", changes=ideas))
        return list(runner.open(job).labelled_batches(steps).as_numpy_iterator())

    ideas = changes.Paste("grey"), changes.ImageClasses()
    (plain, labels), (images, more) = batches(range(3))[2], batches(range(3), *ideas)[2]
    assert (more[:8] == labels).all()
    assert set(images[:8][images[:8] != plain]) == {128}
    np.testing.assert_array_equal(batches(range(2, 3), *ideas)[0][0], images)


@pytest.mark.exhaustive
def test_a_run_of_the_search_scores_no_test_set_and_is_bound_to_its_ideas(tried):
    arm = Arm("arm", "dbt", changes=(changes.TurnedClasses(),), noise="blends", model="Exposing")
    runner, job = tried(arm)
    assert "train/exposure_loss" in runner.run(job).curves
    assert {name.partition("/")[0] for name in Run(job.out).results["metrics"]} == {"validation", "detector"}

    other = replace(arm, changes=(changes.TurnedClasses(ratio=0.25),))
    assert Trial("", PROBLEM, arm, 0).fingerprint() != Trial("", PROBLEM, other, 0).fingerprint()
    runner, job = tried(other)
    with pytest.raises(InputError, match="trained on other --noise"):
        runner.finish(job)


@pytest.mark.exhaustive
def test_a_head_that_is_fitted_afterwards_learns_on_a_backbone_that_stays(tried, tmp_path):
    runs = []
    for arm in (Arm("baseline", "baseline"), Arm("later", "dbt", after="baseline")):
        runner, job = tried(arm)
        runner.finish(job := replace(job, out=tmp_path / arm.name / "seed-0"))
        runs.append(Run(job.out))
    np.testing.assert_equal(*(run.load().get_weights() for run in runs))
    assert runs[1].load(runs[1].folder.detector_model).layers[-1].get_weights()[-1].any()  # it starts at 0


@pytest.mark.exhaustive
@pytest.mark.parametrize(("model", "heads"), [("Mining", 1), ("SeveralHeads", 3)])
def test_a_variant_trains_in_the_run_loop_and_checkpoints_every_head(tried, model, heads):
    runner, job = tried(Arm("arm", "dbt", ("split=7",), model=model))
    runner.run(job)
    with np.load(max(job.out.glob("checkpoints/*.npz"))) as saved:
        weights = [saved[key] for key in saved if key.rpartition("/")[0] == "detector"]
    assert sum(weight.ndim == 4 for weight in weights) == heads  # each has one convolution
